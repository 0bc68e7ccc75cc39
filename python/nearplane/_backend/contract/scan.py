from typing import Protocol


class ScanBackend(Protocol):
    pass
