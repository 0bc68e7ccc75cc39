"""A shorter start for the command's own process."""

import atexit
import gc
import sys
from importlib import import_module
from types import ModuleType
from typing import Any

# scikit-learn imports these as it loads, and that is over half of its time. Few commands use them.
_SELDOM_USED = ("pandas", "scipy.stats")


class _Deferred(ModuleType):
    """Stands in for a module, and imports it when one of its names is first used."""

    def __getattr__(self, name: str) -> Any:
        self.withdraw()
        return getattr(import_module(self.__name__), name)

    def withdraw(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


def start_quickly() -> None:
    # The collector would spend 0.3 s on the imported modules, as they load and again at exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    stand_ins = [_Deferred(name) for name in _SELDOM_USED if name not in sys.modules]
    sys.modules.update({module.__name__: module for module in stand_ins})
    try:
        import_module("sklearn")
    finally:
        for module in stand_ins:
            module.withdraw()
