from nearplane._backend.contract.arrays import ArraysBackend
from nearplane._backend.contract.linear import LinearBackend
from nearplane._backend.contract.loss import LossBackend
from nearplane._backend.contract.perceptron import PerceptronBackend
from nearplane._backend.contract.scan import ScanBackend
from nearplane._backend.contract.svm import SvmBackend
from nearplane._backend.contract.tree import TreeBackend

name: str
arrays: ArraysBackend
linear: LinearBackend
loss: LossBackend
perceptron: PerceptronBackend
scan: ScanBackend
svm: SvmBackend
tree: TreeBackend

def supported_isas() -> list[str]: ...
def active_isa() -> str: ...
def set_isa(name: str) -> None: ...
