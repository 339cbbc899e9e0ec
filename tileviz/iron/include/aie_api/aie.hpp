// AMD's AIE API for this machine, written from its documented interface.
#pragma once
#include <algorithm>
#include <cassert>
#include <cmath>
#include <limits>

#include "arithmetic.hpp"
#include "buffer_stream.hpp"
#include "complex.hpp"
#include "elementary.hpp"
#include "fft.hpp"
#include "iterator.hpp"
#include "lut.hpp"
#include "memory.hpp"
#include "mmul.hpp"
#include "multiply.hpp"
#include "operators.hpp"
#include "reduce.hpp"
#include "reshape.hpp"
#include "sliding_mul.hpp"
#include "tile.hpp"
#include "utils.hpp"
