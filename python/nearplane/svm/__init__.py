"""Support vector machines."""

from nearplane.svm._linear_svc import LinearSVC

__all__ = ["LinearSVC"]
