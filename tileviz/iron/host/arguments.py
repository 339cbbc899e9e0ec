"""The command line that IRON's example scripts share."""

import argparse
import sys
from collections.abc import Callable, Sequence
from typing import Any

from tileviz.iron.language.devices import (
    AIEArch,
    Device,
    from_name,
    get_current_device,
    set_current_device,
)

__all__ = [
    *("add_benchmark_args", "add_compile_args", "add_runtime_args", "add_trace_arg"),
    *("device_from_args", "run_design_cli"),
]

Parser = argparse.ArgumentParser
Callback = Callable[[Any], object] | None

_NOT_WRITTEN = "only check the design; tileviz does not write this file"


def add_compile_args(
    parser: Parser,
    *,
    with_dev: bool = True,
    dev_choices: Sequence[str] = ("npu", "npu2"),
    default_dev: str | None = None,
    short_dev: str | None = "-d",
    with_elf: bool = False,
    with_full_elf: bool = False,
    with_pdi: bool = False,
    with_emit_mlir: bool = False,
) -> None:
    if with_dev:
        flags = filter(None, (short_dev, "--dev"))
        parser.add_argument(*flags, choices=dev_choices, default=default_dev, help="the device")
    if with_emit_mlir:
        parser.add_argument("--emit-mlir", action="store_true", help="print the design as MLIR")
    files = {"xclbin": True, "insts": True, "elf": with_elf, "full-elf": with_full_elf}
    for file, offered in (files | {"pdi": with_pdi}).items():
        if offered:
            parser.add_argument(f"--{file}-path", help=_NOT_WRITTEN)


def add_benchmark_args(parser: Parser, *, default_warmup: int = 2, default_iters: int = 5) -> None:
    parser.add_argument("-w", "--warmup", type=int, default=default_warmup, help="untimed calls")
    parser.add_argument("-i", "--iters", type=int, default=default_iters, help="timed calls")


def add_trace_arg(parser: Parser, *, with_short: bool = True, default: int = 0) -> None:
    flags = ["-t"] * with_short + ["--trace_size"]
    parser.add_argument(*flags, type=int, default=default, help="bytes for the chip's event trace")


def add_runtime_args(
    parser: Parser, *, with_io_sizes: bool = False, with_benchmark: bool = False
) -> None:
    parser.add_argument("--xclbin", required=True)
    parser.add_argument("--instr", default="instr.txt")
    parser.add_argument("-k", "--kernel", default="MLIR_AIE")
    parser.add_argument("-v", "--verbosity", type=int, default=0)
    parser.add_argument("--verify", action=argparse.BooleanOptionalAction, default=True)
    add_trace_arg(parser)
    parser.add_argument("--trace-file", default="trace.txt")
    parser.add_argument("--ddr-id", type=int, default=4)
    parser.add_argument("--enable-ctrl-pkts", action="store_true")
    for buffer in ("in1", "in2", "out") if with_io_sizes else ():
        parser.add_argument(f"--{buffer}-size", type=int, default=0)
    if with_benchmark:
        add_benchmark_args(parser)


def device_from_args(args: Any, *, dev_attr: str = "dev", n_cols: Any = "auto") -> Device | None:
    name = getattr(args, dev_attr)
    columns = (getattr(args, "n_cols", None) or 1) if n_cols == "auto" else n_cols
    return None if name is None else from_name(name, n_cols=columns)


def run_design_cli(
    design: Any,
    opts: Any,
    *,
    compile_kwargs: Any,
    run_and_verify: Callback = None,
    device: Any = None,
    emit_mlir: Callback = None,
    validate: Callback = None,
) -> None:
    """Unlike IRON's, it also prints MLIR without --dev, for the attached NPU."""

    def evaluated(setting: Any) -> Any:
        return setting(opts) if callable(setting) else setting

    if getattr(opts, "dev", None) is None and not isinstance(device, Device):
        opts.dev = "npu2" if get_current_device().arch is AIEArch.AIE2p else "npu"
    set_current_device(evaluated(device) or from_name(opts.dev))
    evaluated(validate)
    files = [getattr(opts, f"{file}_path", None) for file in ("xclbin", "full_elf")]
    if getattr(opts, "emit_mlir", False):
        if emit_mlir:
            emit_mlir(opts)
        else:
            print(design.specialize(**evaluated(compile_kwargs)).as_mlir())
    elif any(files):
        design.specialize(**evaluated(compile_kwargs)).compile(*files)
    elif run_and_verify:
        run_and_verify(opts)
    else:
        design.specialize(**evaluated(compile_kwargs)).compile()
        sys.exit("This script has no way to run its design. Pass it --xclbin-path or --emit-mlir.")
