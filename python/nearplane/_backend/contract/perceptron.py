from typing import Protocol


class PerceptronBackend(Protocol):
    pass
