// AMD's AIE API for this machine, written from its documented interface.
#pragma once
#include <algorithm>
#include <cmath>
#include <limits>

#include "arithmetic.hpp"
#include "memory.hpp"
#include "multiply.hpp"
