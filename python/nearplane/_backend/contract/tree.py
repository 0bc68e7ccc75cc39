from typing import Protocol


class TreeBackend(Protocol):
    pass
