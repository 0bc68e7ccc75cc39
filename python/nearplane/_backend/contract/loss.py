from typing import Protocol


class LossBackend(Protocol):
    pass
