from typing import Protocol


class LinearBackend(Protocol):
    pass
