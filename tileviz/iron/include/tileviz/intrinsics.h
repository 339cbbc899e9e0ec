// The intrinsics that the NPU's compiler defines for every kernel.
#pragma once
#include "intrinsics/arithmetic.h"
#include "intrinsics/conversions.h"
#include "intrinsics/lanes.h"
#include "intrinsics/multiply.h"
#include "intrinsics/scalar.h"
#include "intrinsics/shuffles.h"
#include "intrinsics/tables.h"
#include "ports.h"
