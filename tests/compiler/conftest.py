import pytest


@pytest.fixture(params=["wormhole", "sparsecore", "npu1", "npu2"])
def target(request):
    return request.param
