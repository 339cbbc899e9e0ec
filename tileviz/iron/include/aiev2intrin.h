// A header of Peano that kernels include by name. Every kernel already has what it declares.
#pragma once
