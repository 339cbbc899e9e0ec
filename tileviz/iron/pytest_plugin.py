"""`pytest -p tileviz.iron.pytest_plugin` runs tests of IRON designs on the simulator."""

from contextlib import ExitStack

import pytest

from tileviz.findings import DesignError
from tileviz.iron.modules import installed
from tileviz.iron.scripts import loaded_from


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--npu", default="npu1", help="the NPU that tileviz simulates (npu1, npu2)")
    parser.addoption(
        "--design",
        action="append",
        default=[],
        metavar='"FILE ARGS"',
        help="the design that tileviz runs for tests that load an xclbin",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Install the modules early, as a conftest.py may import `aie` too."""
    stack = ExitStack()
    stack.enter_context(installed(early_config.known_args_namespace.npu))
    early_config.add_cleanup(stack.close)
    try:
        stack.enter_context(loaded_from(early_config.known_args_namespace.design))
    except DesignError as refusal:
        raise pytest.UsageError(f"--design: {refusal}") from None
