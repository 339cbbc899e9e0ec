"""How `aie.utils` loads and tests an xclbin: `DefaultNPURuntime`, and the helpers of 2025."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tileviz.iron.errors import Partial, misuse, tell
from tileviz.iron.host import pyxrt
from tileviz.iron.host.arguments import create_default_argparser
from tileviz.iron.host.loading import CallResult, Loaded, load_xclbin
from tileviz.iron.language.devices import Device, bench, from_name
from tileviz.iron.language.runtime import NO_TRACE
from tileviz.layout import Array
from tileviz.scripting import script_context

__all__ = [
    *("AIE_Application", "CachedXRTRuntime", "DefaultNPURuntime", "HostRuntime", "NPUKernel"),
    *("XRTHostRuntime", "create_npu_kernel", "execute", "extract_trace", "has_xrt", "parse_args"),
    *("init_xrt_load_kernel", "read_insts", "read_insts_binary", "read_insts_sequence"),
    *("setup_aie", "setup_and_run_aie", "write_out_trace"),
]

FilePath = str | os.PathLike[str]

has_xrt = True


def read_insts(insts_path: FilePath) -> Array:
    """Return one word in place of the instructions, since the design has its own sequence."""
    return np.zeros(1, np.uint32)


read_insts_binary = read_insts_sequence = read_insts


class NPUKernel(Partial):
    def __init__(
        self,
        xclbin_path: FilePath | None = None,
        insts_path: FilePath | None = None,
        device_index: int = 0,
        kernel_name: str = pyxrt.KERNEL_NAME,
        trace_config: Any = None,
        num_host_bos: int | None = None,
        elf_path: FilePath | None = None,
    ) -> None:
        self.xclbin_path, self.insts_path, self.elf_path = xclbin_path, insts_path, elf_path
        self.kernel_name, self.trace_config = kernel_name, trace_config
        self.num_host_bos = num_host_bos
        self.loaded: Loaded | None = None

    def __call__(self, *args: Any, **options: Any) -> tuple[Loaded, CallResult]:
        return DefaultNPURuntime.load_and_run(self, args)


class HostRuntime(Partial):
    read_insts = read_insts_binary = staticmethod(read_insts)

    def device(self) -> Device:
        return from_name(bench.attached, n_cols=None)

    def load(self, npu_kernel: NPUKernel, **options: Any) -> Loaded:
        """Return a kernel's design on the chip. Loading it again keeps its cores' state."""
        if not (path := npu_kernel.xclbin_path or npu_kernel.elf_path):
            raise misuse("An NPUKernel needs an xclbin_path.")
        if npu_kernel.trace_config:
            tell(NO_TRACE)
        npu_kernel.loaded = npu_kernel.loaded or load_xclbin(path)
        return npu_kernel.loaded

    def run(self, kernel_handle: Loaded, args: Sequence[Any], *_: Any, **__: Any) -> CallResult:
        return kernel_handle(args)

    def load_and_run(
        self, npu_kernel: NPUKernel, run_args: Sequence[Any], **options: Any
    ) -> tuple[Loaded, CallResult]:
        handle = self.load(npu_kernel)
        return handle, handle(run_args)

    @staticmethod
    def verify_results(
        io_args: Sequence[Any], refs: Mapping[int, Any] | None = None, verbosity: int = 0
    ) -> int:
        """Return how many of the tensors differ from their references, which are by position."""
        return sum(not _is_close(ref, io_args[at]) for at, ref in (refs or {}).items())

    def run_test(
        self,
        npu_kernel: NPUKernel,
        io_args: Any,
        ref: Mapping[int, Any],
        verify: bool = True,
        verbosity: int = 0,
    ) -> int:
        tensors = io_args if isinstance(io_args, list) else [io_args]
        self.load_and_run(npu_kernel, tensors)
        return verdict(self.verify_results(tensors, ref) if verify else 0, "tensors")

    def cleanup(self) -> None:
        """Do nothing, as the simulator holds nothing that needs closing."""


XRTHostRuntime = CachedXRTRuntime = HostRuntime
DefaultNPURuntime = HostRuntime()


def _is_close(expected: Any, actual: Any) -> bool:
    """Compare as IRON does: with NumPy's tolerances, and bfloat16 as float16."""
    dtype = np.float16 if np.asarray(expected).dtype.name == "bfloat16" else None
    return np.allclose(np.asarray(expected, dtype), np.asarray(actual, dtype))


def verdict(wrong: int, what: str, *, announce: bool = False) -> int:
    """Return a test's exit status, and print a failure. With `announce`, print a pass too."""
    if not script_context().data:
        print("Not compared: the design ran without data.")
        raise SystemExit
    if wrong:
        print(f"Failed. Wrong {what}: {wrong:,}.")
    elif announce:
        print("PASS!")
    return int(wrong > 0)


def create_npu_kernel(opts: Any) -> Any:
    if getattr(opts, "trace_size", 0):
        tell(NO_TRACE)
    opts.npu_kernel = NPUKernel(opts.xclbin, opts.instr, kernel_name=opts.kernel)
    return opts


def parse_args(args: Sequence[str]) -> Any:
    return create_npu_kernel(create_default_argparser().parse_args(args))


def _kernel_of(xclbin_path: FilePath) -> pyxrt.kernel:
    return pyxrt.kernel(pyxrt.hw_context(pyxrt.device(), pyxrt.xclbin(xclbin_path)))


def init_xrt_load_kernel(opts: Any) -> tuple[pyxrt.device, pyxrt.kernel]:
    return pyxrt.device(), _kernel_of(opts.xclbin)


class AIE_Buffer(Partial):
    def __init__(self, dtype: Any, shape: Any) -> None:
        self._values = np.zeros(shape, dtype)
        self.bo, self.dtype, self.shape = pyxrt.bo.over(self._values), dtype, shape

    def read(self) -> Array:
        return self._values.copy()

    def write(self, v: Array, offset: int = 0) -> None:
        self.bo.write(v, offset)

    def sync_to_device(self) -> None:
        """Do nothing, as there is one copy of the data."""

    sync_from_device = sync_to_device


class AIE_Application(Partial):
    def __init__(self, xclbin_path: FilePath, insts_path: FilePath, kernel_name: str = "") -> None:
        self.device, self.kernel = pyxrt.device(), _kernel_of(xclbin_path)
        self.buffers: list[Any] = [None] * 8

    def register_buffer(self, group_id: int, dtype: Any, shape: Any, flags: int = 0) -> None:
        self.buffers[group_id] = AIE_Buffer(dtype, shape)

    def call(self) -> pyxrt.run:
        given = (buffer.bo for buffer in self.buffers if buffer)
        return self.kernel(*[None] * pyxrt.FIRST_BUFFER, *given)

    run = call


def setup_aie(
    xclbin_path: FilePath,
    insts_path: FilePath,
    in_0_shape: Any,
    in_0_dtype: Any,
    in_1_shape: Any,
    in_1_dtype: Any,
    out_buf_shape: Any,
    out_buf_dtype: Any,
    enable_trace: bool = False,
    kernel_name: str = pyxrt.KERNEL_NAME,
    trace_size: int = 16384,
    verbosity: int = 0,
    trace_after_output: bool = False,
) -> AIE_Application:
    """Return an application with up to two inputs, then an output, and room for a trace."""
    app = AIE_Application(xclbin_path, insts_path)
    if in_0_shape and in_0_dtype:
        app.register_buffer(3, in_0_dtype, in_0_shape)
    if has_second := bool(in_1_shape and in_1_dtype):
        app.register_buffer(4, in_1_dtype, in_1_shape)
    if enable_trace and trace_after_output:
        nbytes = np.prod(out_buf_shape) * np.dtype(out_buf_dtype).itemsize
        out_buf_dtype, out_buf_shape = np.uint8, nbytes + trace_size
    elif enable_trace:
        app.register_buffer(7, np.uint8, 4 * trace_size)
    app.register_buffer(5 if has_second else 4, out_buf_dtype, out_buf_shape)
    return app


def execute(
    app: AIE_Application,
    input_one: Array | None = None,
    input_two: Array | None = None,
    enable_trace: bool = False,
    trace_after_output: bool = False,
) -> Any:
    for buffer, values in zip(app.buffers[3:], (input_one, input_two), strict=False):
        if values is not None:
            buffer.write(values)
    app.run()
    output = app.buffers[4 if input_two is None else 5].read()
    return (output, app.buffers[7].read()) if enable_trace and not trace_after_output else output


def extract_trace(
    out_buf: Array, out_buf_shape: Any, out_buf_dtype: Any, trace_size: int
) -> tuple[Array, Array]:
    output, trace = np.split(out_buf.reshape(-1).view(np.uint8), [out_buf.nbytes - trace_size])
    return output.view(out_buf_dtype).reshape(out_buf_shape), trace.view(np.uint32)


def write_out_trace(trace: Array, file_name: FilePath) -> None:
    tell(f"{Path(file_name).name} is not written, as {NO_TRACE}")


def setup_and_run_aie(
    in1_dtype: Any,
    in2_dtype: Any,
    out_dtype: Any,
    in1_data: Array,
    in2_data: Array | None,
    out_data: Array,
    in1_volume: int,
    in2_volume: int | None,
    out_volume: int,
    ref: Array,
    opts: Any,
    trace_after_output: bool = False,
) -> int:
    types = in1_volume, in1_dtype, in2_volume, in2_dtype, out_volume, out_dtype
    output = execute(setup_aie(opts.xclbin, opts.instr, *types), in1_data, in2_data)
    return verdict(int(np.sum(output != ref)) if opts.verify else 0, "elements", announce=True)
