"""XRT's Python module, as host programs use it to load an xclbin and call its kernel."""

import enum
import os
from typing import Any, Self

import numpy as np

from tileviz.iron.errors import Partial, misuse, unsupported
from tileviz.iron.host.loading import CallResult, Loaded, load_xclbin
from tileviz.iron.language.devices import bench
from tileviz.layout import Array

__all__ = [
    *("bo", "device", "enumerate_devices", "ert_cmd_state", "hw_context", "kernel", "run"),
    *("runlist", "xclBOSyncDirection", "xclbin", "xrt_info_device"),
]

KERNEL_NAME = "MLIR_AIE"
FIRST_BUFFER = 3  # of a kernel's arguments; before it come an opcode, instructions and their count

xclBOSyncDirection = enum.IntEnum(
    "xclBOSyncDirection", "XCL_BO_SYNC_BO_TO_DEVICE XCL_BO_SYNC_BO_FROM_DEVICE", start=0
)
xrt_info_device = enum.Enum("xrt_info_device", "name")
_STATES = "NEW QUEUED RUNNING COMPLETED ERROR ABORT SUBMITTED TIMEOUT NORESPONSE"
ert_cmd_state: Any = enum.IntEnum(  # type: ignore[misc]
    "ert_cmd_state", [f"ERT_CMD_STATE_{state}" for state in _STATES.split()]
)


class xclbin(Partial):
    """A compiled design. It also serves as its own uuid, and as its one kernel's description."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = path

    def get_uuid(self) -> Self:
        return self

    def get_kernels(self) -> list[Self]:
        return [self]

    def get_name(self) -> str:
        return KERNEL_NAME


def enumerate_devices() -> int:
    return 1


class device(Partial):
    def __init__(self, index: int | str = 0) -> None:
        self.index = index

    def register_xclbin(self, binary: xclbin) -> xclbin:
        return binary

    def get_info(self, key: Any) -> str:
        return "NPU Strix" if bench.attached.startswith("npu2") else "NPU Phoenix"


class hw_context(Partial):
    def __init__(self, owner: device, uuid: xclbin) -> None:
        if not isinstance(uuid, xclbin):
            raise unsupported("a hardware context that is not made from an xclbin's uuid")
        self.loaded = load_xclbin(uuid.path)


class bo(Partial):
    """A buffer object, made as `bo(device, size, flags, group)` or `bo(parent, size, offset)`."""

    normal, cacheable, device_only, host_only, p2p, svm = range(6)

    def __init__(self, owner: Any, size: int, flags_or_offset: int = 0, group: int = 0) -> None:
        is_part = isinstance(owner, bo)
        self.data: Array = (
            owner._part(size, flags_or_offset) if is_part else np.zeros(size, np.int8)
        )

    @classmethod
    def over(cls, array: Array) -> Self:
        """Return a buffer object that shares an array's memory."""
        made = cls(None, 0)
        made.data = array.reshape(-1).view(np.int8)
        return made

    def _part(self, size: int, offset: int) -> Array:
        if not 0 <= offset <= offset + size <= self.data.size:
            message = f"{size:,} bytes from byte {offset:,} do not fit in {self.data.size:,}."
            raise misuse(message, "bounds")
        return self.data[offset : offset + size]

    def size(self) -> int:
        return self.data.size

    def write(self, values: Any, offset: int = 0) -> None:
        raw = values.tobytes() if isinstance(values, np.ndarray) else bytes(values)
        self._part(len(raw), offset)[:] = np.frombuffer(raw, np.int8)

    def read(self, size: int, offset: int = 0) -> Array:
        return self._part(size, offset).copy()

    def map(self) -> memoryview:
        return self.data.view(np.uint8).data

    def sync(self, direction: int, size: int = 0, offset: int = 0) -> None:
        """Do nothing, as there is one copy of the data."""


class kernel(Partial):
    def __init__(self, context: hw_context, name: str = KERNEL_NAME) -> None:
        self.loaded: Loaded = context.loaded

    def group_id(self, argument: int) -> int:
        return argument

    def __call__(self, *args: Any) -> "run":
        call = run(self)
        for position, arg in enumerate(args):
            call.set_arg(position, arg)
        call.start()
        return call


class run(Partial):
    """One call of a kernel. It is simulated whole when it starts."""

    def __init__(self, callee: kernel) -> None:
        self._loaded, self._args = callee.loaded, dict[int, Any]()
        self.result: CallResult | None = None

    def set_arg(self, position: int, value: Any) -> None:
        self._args[position] = value

    def start(self) -> None:
        buffers = [self._args.get(at) for at in range(FIRST_BUFFER, max(self._args, default=0) + 1)]
        # Hosts pass 0 for a buffer that they do not need.
        self.result = self._loaded([b.data if isinstance(b, bo) else np.empty(0) for b in buffers])

    def wait(self, timeout_ms: int = 0) -> Any:
        return ert_cmd_state["ERT_CMD_STATE_COMPLETED" if self.result else "ERT_CMD_STATE_NEW"]

    state = wait2 = wait


class runlist(Partial):
    def __init__(self, context: hw_context) -> None:
        self._runs: list[run] = []

    def add(self, call: run) -> None:
        self._runs.append(call)

    def execute(self) -> None:
        for call in self._runs:
            call.start()

    def wait(self, timeout_ms: int = 0) -> None:
        """Do nothing, as `execute` has finished every run."""
