"""Kernel support vector machines, in float64 throughout."""

from nearplane._backend.fallback.svm.coupling import couple
from nearplane._backend.fallback.svm.kernels import values
from nearplane._backend.fallback.svm.predict import decide, tally
from nearplane._backend.fallback.svm.smo import solve

__all__ = ["couple", "decide", "solve", "tally", "values"]
