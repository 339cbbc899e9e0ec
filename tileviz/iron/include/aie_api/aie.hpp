// Scalar kernels often include the vector library without using it.
#pragma once
#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>
