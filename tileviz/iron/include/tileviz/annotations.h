// Hints to the chip's compilers, Chess and Peano. None changes a result.
#pragma once

#define restrict __restrict
#define __aie_inline
#define __aie_noinline
#define __aie_register(...)

#define __aie_dm_resource_a
#define __aie_dm_resource_b
#define __aie_dm_resource_c
#define __aie_dm_resource_d
#define __aie_dm_resource_ab
#define __aie_dm_resource_ac
#define __aie_dm_resource_ad
#define __aie_dm_resource_bc
#define __aie_dm_resource_bd
#define __aie_dm_resource_cd
#define __aie_dm_resource_stack

#define chess_prepare_for_pipelining
#define chess_flatten_loop
#define chess_keep_sw_loop
#define chess_no_hw_loop
#define chess_no_unroll
#define chess_no_warn_pipelining
#define chess_protect_access
#define chess_loop_count(...)
#define chess_loop_range(...)
#define chess_unroll_loop(...)
#define chess_unroll_loop_assuming_multiple(...)
#define chess_unroll_loop_preamble(...)
#define chess_require_pipelining(...)
#define chess_peel_pipelined_loop(...)
#define chess_pipeline_adjust_preamble(...)
#define chess_pipeline_initiation_interval(...)
#define chess_modulo_scheduling_budget_ratio(...)
#define chess_storage(...)

#define chess_separator(...) ((void)0)
#define chess_separator_scheduler(...) ((void)0)
#define chess_separator_scheduler_local(...) ((void)0)
#define chess_memory_fence(...) ((void)0)
#define chess_report(...) ((void)0)
#define chess_assert(...) ((void)0)
#define chess_dont_warn_dead(...) ((void)0)

#define chess_alignof(...) alignof(__VA_ARGS__)
#define chess_copy(...) (__VA_ARGS__)
#define chess_dont_care(type) type()
#define chess_const(value) __builtin_constant_p(value)
#define chess_manifest(test) (__builtin_constant_p(test) && (test))

#ifndef __clang__
#define __builtin_assume(...) ((void)0)
#endif
