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
    *("create_default_argparser", "device_from_args", "run_design_cli"),
]

Parser = argparse.ArgumentParser
Callback = Callable[[Any], object] | None

_NOT_WRITTEN = {"help": "only check the design; tileviz does not write this file"}
# What a host program that loads an xclbin may be told. Each default also gives the type.
_HOST_DEFAULTS = {
    "-x --xclbin": "final.xclbin",
    "-k --kernel": "MLIR_AIE",
    "-v --verbosity": 0,
    "--ddr-id": 4,
    "--instr": "insts.bin",
    "--trace-file --trace_file": "trace.txt",
}
_SIZE_DEFAULTS = {
    "-i1s --in1-size --in1_size": 0,
    "-i2s --in2-size --in2_size": 0,
    "-os --out-size --out_size": 0,
}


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
    device_flags = [flag for flag in (short_dev, "--dev") if flag]
    offers: list[tuple[bool, list[str], dict[str, Any]]] = [
        (with_dev, device_flags, {"choices": dev_choices, "default": default_dev}),
        (with_emit_mlir, ["--emit-mlir"], {"action": "store_true"}),
        (True, ["--xclbin-path"], _NOT_WRITTEN),
        (True, ["--insts-path"], _NOT_WRITTEN),
        (with_elf, ["--elf-path"], _NOT_WRITTEN),
        (with_full_elf, ["--full-elf-path"], _NOT_WRITTEN),
        (with_pdi, ["--pdi-path"], _NOT_WRITTEN),
    ]
    for wanted, flags, options in offers:
        if wanted:
            parser.add_argument(*flags, **options)


def add_benchmark_args(parser: Parser, *, default_warmup: int = 2, default_iters: int = 5) -> None:
    parser.add_argument("-w", "--warmup", type=int, default=default_warmup, help="untimed calls")
    parser.add_argument("-i", "--iters", type=int, default=default_iters, help="timed calls")


def add_trace_arg(parser: Parser, *, with_short: bool = True, default: int = 0) -> None:
    flags = ["-t", "--trace_size"] if with_short else ["--trace_size"]
    parser.add_argument(*flags, type=int, default=default, help="bytes for the chip's event trace")


def add_runtime_args(
    parser: Parser, *, with_io_sizes: bool = False, with_benchmark: bool = False
) -> None:
    _add_host_args(parser, _SIZE_DEFAULTS if with_io_sizes else {})
    parser.add_argument("--verify", action=argparse.BooleanOptionalAction, default=True)
    add_trace_arg(parser)
    if with_benchmark:
        add_benchmark_args(parser)


def create_default_argparser() -> Parser:
    """Return the parser that host programs used until `add_runtime_args` came."""
    parser = Parser()
    _add_host_args(parser, _SIZE_DEFAULTS | {"--iters": 1})
    parser.add_argument("-i", dest="instr", default=argparse.SUPPRESS)
    parser.add_argument("--verify", default=True)
    parser.add_argument("--warmup", dest="warmup_iters", type=int, default=0)
    parser.add_argument("-t", "--trace-sz", "--trace_sz", dest="trace_size", type=int, default=0)
    return parser


def _add_host_args(parser: Parser, others: dict[str, int]) -> None:
    for flags, default in (_HOST_DEFAULTS | others).items():
        parser.add_argument(*flags.split(), type=type(default), default=default)
    parser.add_argument("--enable-ctrl-pkts", action="store_true")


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
    """Print, check or run a design, as its options say. Unlike in IRON, MLIR needs no --dev."""

    def evaluated(setting: Any) -> Any:
        return setting(opts) if callable(setting) else setting

    def specialized() -> Any:
        return design.specialize(**evaluated(compile_kwargs))

    if getattr(opts, "dev", None) is None and not isinstance(device, Device):
        opts.dev = "npu2" if get_current_device().arch is AIEArch.AIE2p else "npu"
    set_current_device(evaluated(device) or from_name(opts.dev))
    evaluated(validate)
    files = [getattr(opts, f"{file}_path", None) for file in ("xclbin", "full_elf")]
    if getattr(opts, "emit_mlir", False):
        evaluated(emit_mlir or (lambda _: print(specialized().as_mlir())))
    elif run_and_verify and not any(files):
        run_and_verify(opts)
    else:
        specialized().compile(*files)
        if not any(files):
            sys.exit("This script cannot run its design. Pass it --xclbin-path or --emit-mlir.")
