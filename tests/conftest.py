import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

NO_SHARED = "there is no ../shared folder"
NO_MLIR_AIE = "mlir-aie 1.4 is not installed"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _jupyter_data_stays_out_of_the_home_folder(tmp_path_factory):
    """The Studio keeps its secret there."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JUPYTER_DATA_DIR", str(tmp_path_factory.mktemp("jupyter")))
        yield


@pytest.fixture
def shared():
    """Reference material that is kept beside the checkout, and not in it."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip(NO_SHARED)
    return folder


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI, a test may skip only for want of ../shared, or of mlir-aie, which no registry has."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        if any(reason in str(report.longrepr) for reason in (NO_SHARED, NO_MLIR_AIE)):
            return report
        report.outcome, report.longrepr = "failed", f"Skipped in CI: {report.longrepr}"
    return report
