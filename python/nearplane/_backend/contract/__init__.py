"""What a back end must offer: coarse functions that take arrays and return arrays.

Arguments are already validated, C-contiguous and of the stated dtype. Inputs may be read-only.
A function that takes `threads` gives the same bits for any value of it, and stops on Ctrl-C.
"""

from typing import Protocol

from nearplane._backend.contract.arrays import ArraysBackend
from nearplane._backend.contract.linear import LinearBackend
from nearplane._backend.contract.loss import LossBackend
from nearplane._backend.contract.perceptron import PerceptronBackend
from nearplane._backend.contract.scan import ScanBackend
from nearplane._backend.contract.svm import SvmBackend
from nearplane._backend.contract.tree import TreeBackend


class Backend(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def arrays(self) -> ArraysBackend: ...
    @property
    def linear(self) -> LinearBackend: ...
    @property
    def loss(self) -> LossBackend: ...
    @property
    def perceptron(self) -> PerceptronBackend: ...
    @property
    def scan(self) -> ScanBackend: ...
    @property
    def svm(self) -> SvmBackend: ...
    @property
    def tree(self) -> TreeBackend: ...
