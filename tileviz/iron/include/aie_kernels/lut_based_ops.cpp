// Kernels include mlir-aie's file of this name for its tables. Our lut_based_ops.h needs none.
#include "lut_based_ops.h"
