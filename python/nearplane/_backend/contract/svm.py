from typing import Protocol


class SvmBackend(Protocol):
    pass
