"""Settings of the real toolchain and of the chip's event trace, which change no result."""

from dataclasses import dataclass
from typing import Any

from tileviz.iron.errors import Partial
from tileviz.iron.sources.installation import private_copy

__all__ = [
    *("MemTilePortEvent", "PortEvent", "ShimTilePortEvent", "TraceConfig"),
    *("cleanup_npu_runtime", "cxx_header_path", "root_path"),
]


def cxx_header_path() -> str:
    return str(private_copy() / "include")


def root_path() -> str:
    return str(private_copy())


def cleanup_npu_runtime() -> None:
    """Do nothing, as the simulator holds nothing that needs closing."""


class PortEvent:
    """An event for `enable_trace`, which tileviz leaves out."""

    def __init__(self, *args: Any, **options: Any) -> None:
        self.args, self.options = args, options


MemTilePortEvent = ShimTilePortEvent = PortEvent


@dataclass
class TraceConfig(Partial):
    trace_size: int
    trace_file: str = "trace.txt"
    reuse_output_buffer: bool = False
    enable_ctrl_pkts: bool = False
    last_tensor_shape: Any = None
    last_tensor_dtype: Any = None
    physical_mlir_path: str | None = None
