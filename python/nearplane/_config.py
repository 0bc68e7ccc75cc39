"""A report of what the library runs on."""

import platform
from importlib.metadata import version

from nearplane._backend import get_backend
from nearplane._threads import thread_count
from nearplane._version import __version__
lazy from nearplane._backend import _core


def show_config() -> None:
    """Print the back end, instruction set, thread count and versions in use."""
    backend = get_backend()
    instruction_set = "chosen by Numba"
    if backend.name == "cpp":
        instruction_set = f"{_core.active_isa()} (available: {', '.join(_core.supported_isas())})"
    report = {
        "nearplane": __version__,
        "back end": backend.name,
        "instruction set": instruction_set,
        "threads": thread_count(),
        "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        **{name: version(name) for name in ("numpy", "scipy", "scikit-learn", "numba")},
    }
    for name, value in report.items():
        print(f"{name + ':':<17}{value}")
