import pytest
from threadpoolctl import threadpool_limits

from nearplane._backend import BACKEND_NAMES, cpp_is_built, use_backend
from tests.support import SUPPORTED_ISAS, use_isa


@pytest.fixture(params=BACKEND_NAMES)
def backend(request):
    """Runs the test on each back end."""
    if request.param == "cpp" and not cpp_is_built():
        pytest.skip("the C++ extension is not built")
    with use_backend(request.param) as chosen:
        yield chosen


@pytest.fixture
def cpp():
    """Runs the test on the C++ back end alone."""
    if not cpp_is_built():
        pytest.skip("the C++ extension is not built")
    with use_backend("cpp") as chosen:
        yield chosen


@pytest.fixture(params=SUPPORTED_ISAS)
def isa(request):
    """Runs the test on the C++ back end, with each instruction set that this CPU has."""
    with use_isa(request.param):
        yield request.param


@pytest.fixture(params=[*SUPPORTED_ISAS, "numba"])
def engine(request):
    """Runs the test with each instruction set, and on Numba."""
    with use_backend("numba") if request.param == "numba" else use_isa(request.param):
        yield request.param


@pytest.fixture
def two_threads():
    """Allows two threads whatever the machine has."""
    with threadpool_limits(2, user_api="nearplane"):
        yield
