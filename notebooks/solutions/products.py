"""Solutions to lesson 12."""

import tileviz as tv


def core_bytes(m, k, n, c_depth):
    return 2 * m * k + 2 * k * n + c_depth * 4 * m * n + 3328


def fastest():
    """In the lesson, this is `return gemm(m=64, k=128, n=64, c_depth=1)`."""
    return tv.examples.whole_array_gemm(512, 1024, 512, 64, 128, 64, "int8", c_depth=1)
