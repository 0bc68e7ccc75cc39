"""Support vector machines."""

from nearplane.svm._linear_svc import LinearSVC
from nearplane.svm._svc import SVC
from nearplane.svm._svccv import SVCCV
from nearplane.svm._svr import SVR

__all__ = ["SVC", "SVCCV", "SVR", "LinearSVC"]
