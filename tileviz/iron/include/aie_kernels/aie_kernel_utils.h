// The loop macros, under the name that an installation of mlir-aie gives them.
#include "../aie_kernel_utils.h"
