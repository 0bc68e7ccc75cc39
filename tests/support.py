"""Helpers for the tests of every area."""

import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from nearplane._backend import cpp_is_built, use_backend

ROOT = Path(__file__).resolve().parents[1]
SHARED = Path(os.environ.get("NEARPLANE_SHARED", ROOT.parent / "shared"))

if cpp_is_built():
    from nearplane._backend import _core

SUPPORTED_ISAS = _core.supported_isas() if cpp_is_built() else []


def shared_file(relative):
    """The path of a file in the shared folder; skips the test if it is not there."""
    path = SHARED / relative
    if not path.exists():
        pytest.skip(f"needs the shared file {relative}")
    return path


def base_problem():
    """Two noisy classes in the plane, and the generator that drew them."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 2))
    return X, (X[:, 0] + rng.normal(size=80) > 0) * 1, rng


def mixture_test_error(model):
    """Fit `model` to the mixture of The Elements of Statistical Learning; return its true error."""
    data = np.load(shared_file("reference/esl_mixture.npz"))
    predicted = model.fit(data["x"], data["y"]).predict(data["xnew"])
    return np.sum(data["marginal"] * np.where(predicted == 1, 1 - data["prob"], data["prob"]))


@contextmanager
def use_isa(name):
    with use_backend("cpp"):
        previous = _core.active_isa()
        _core.set_isa(name)
        try:
            yield
        finally:
            _core.set_isa(previous)


def assert_same_bits_on_any_threads(compute):
    """`compute()` returns an array or a tuple of arrays, which must not depend on the threads."""
    results = []
    for threads in (1, 2, 7):
        with threadpool_limits(threads, user_api="nearplane"):
            result = compute()
        results.append(result if isinstance(result, tuple) else (result,))
    for other in results[1:]:
        for expected, actual in zip(results[0], other, strict=True):
            np.testing.assert_array_equal(actual, expected, strict=True)


def assert_interruptible(call, after=0.15):
    """Press Ctrl-C during `call`, which must be compiled already and run for seconds if let be.

    The bound is on processor time, which a busy machine does not stretch, and is far above the
    promised 0.2 s: it tells a loop that polls from one that runs to its end.
    """
    pressed_at = []

    def press():
        pressed_at.append(time.process_time())
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    # A process started in the background inherits a SIGINT that is ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(after, press)
    try:
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            timer.start()
            call()
    finally:
        timer.cancel()
        timer.join()
        signal.signal(signal.SIGINT, previous)
    assert time.process_time() - pressed_at[0] < 1.5


def run_python(code, *, check=True, **environment):
    """Run `code` in a new interpreter, with extra environment variables (None removes one)."""
    variables = {k: v for k, v in {**os.environ, **environment}.items() if v is not None}
    command = [sys.executable, "-c", textwrap.dedent(code)]
    result = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=600)
    assert not check or result.returncode == 0, result.stderr
    return result
