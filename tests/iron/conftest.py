import textwrap

import pytest

from tileviz.iron import installed
from tileviz.iron.models import GIVEN


@pytest.fixture(autouse=True)
def forget_models():
    yield
    GIVEN.clear()


@pytest.fixture(scope="module")
def shared_cache(tmp_path_factory):
    """A folder for a module's own `cache`, so that its tests share their builds."""
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: folder)
    return folder


@pytest.fixture(autouse=True)
def no_mlir_aie(monkeypatch):
    for name in ("MLIR_AIE_DIR", "MLIR_AIE_INSTALL_DIR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(params=["system", "zig"])
def each_compiler(request, monkeypatch):
    if request.param == "zig":
        pytest.importorskip("ziglang")
        monkeypatch.delenv("CXX", raising=False)
        monkeypatch.setenv("PATH", "")


@pytest.fixture
def iron():
    with installed("npu1"):
        import aie.iron

        yield aie.iron


@pytest.fixture
def script(tmp_path):
    def write(text, name="design.py"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip())
        return path

    return write
