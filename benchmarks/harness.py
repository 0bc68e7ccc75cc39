"""How a benchmark is declared and timed. A suite is a module with `test_speed = suite(cases)`."""

import math
import time
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import pytest

from nearplane._backend import BACKEND_NAMES, cpp_is_built, use_backend
from nearplane._threads import thread_count

BASELINE = "numpy"
# Lets the previous contestant's OpenMP and BLAS threads stop spinning.
PAUSE_SECONDS = 0.15
MAX_ROUNDS = 200

# Takes a case's data, does any untimed preparation (imports, or the fit before a timed
# prediction) and returns the call to time. That call returns the answer to check.
Contestant = Callable[[Any], Callable[[], Any]]


@dataclass(frozen=True)
class Case:
    """One job on one input. Cases of one `family` are summarised together."""

    family: str
    name: str
    load: Callable[[], Any]
    # Takes the data and an answer, and raises AssertionError if an independent oracle disagrees.
    check: Callable[[Any, Any], None]
    ours: Contestant
    # By name. A peer that is not installed raises ImportError and is shown as skipped.
    peers: Mapping[str, Contestant] = field(default_factory=dict)
    # A vectorised NumPy version, where one ends in reasonable time.
    baseline: Contestant | None = None
    # False where the plain algorithm would take minutes.
    numba: bool = True

    def contestants(self) -> dict[str, Contestant]:
        return {
            "cpp": self.ours,
            **({"numba": self.ours} if self.numba else {}),
            **({BASELINE: self.baseline} if self.baseline else {}),
            **self.peers,
        }


def role_of(contestant: str) -> str:
    return contestant if contestant in (*BACKEND_NAMES, BASELINE) else "peers"


def suite(cases: Iterable[Case]) -> Callable[..., None]:
    """Return a test that times every contestant of every case."""
    entries = [
        pytest.param(case, name, id=f"{case.family}-{case.name}-{name}".replace(" ", "_"))
        for case in cases
        for name in case.contestants()
    ]

    @pytest.mark.parametrize(("case", "contestant"), entries)
    def test_speed(benchmark: Any, request: Any, case: Case, contestant: str) -> None:
        if contestant == "cpp" and not cpp_is_built():
            pytest.skip("the C++ extension is not built")
        ours = contestant in BACKEND_NAMES
        with use_backend(contestant) if ours else nullcontext(), warnings.catch_warnings():
            warnings.simplefilter("default" if ours else "ignore")
            answer = _time(benchmark, case, contestant, request.config.getoption("--seconds"))
        benchmark.group = f"{case.family}: {case.name}"
        benchmark.extra_info.update(
            family=case.family, case=case.name, contestant=contestant, correct=False
        )
        try:
            case.check(_data_of(case), answer)
        except AssertionError as error:
            if ours:
                raise
            pytest.xfail(f"wrong answer: {' '.join(str(error).split())[:100]}")
        benchmark.extra_info["correct"] = True

    return test_speed


_loaded: dict[Callable[[], Any], Any] = {}


def _data_of(case: Case) -> Any:
    if case.load not in _loaded:
        _loaded.clear()
        _loaded[case.load] = case.load()
    return _loaded[case.load]


def _time(benchmark: Any, case: Case, contestant: str, seconds: float) -> Any:
    """Repeat the contestant's call for about `seconds`; its best round is what counts."""
    try:
        call = case.contestants()[contestant](_data_of(case))
        time.sleep(PAUSE_SECONDS if thread_count() > 1 else 0)
        start = time.perf_counter()
        answer = call()
        first = time.perf_counter() - start
    except ImportError as error:
        if contestant in BACKEND_NAMES:
            raise
        pytest.skip(f"{contestant} is not installed ({error})")
    if first > 4 * seconds and contestant not in BACKEND_NAMES:
        # Warming up changes little in a call this long, so its first round is its only one.
        benchmark.extra_info["seconds"] = first
        benchmark.pedantic(lambda: None)
        return answer
    # Very short calls are timed in batches, to keep the timer's own cost out of them.
    iterations = min(math.ceil(5e-3 / first), 100)
    rounds = min(
        max(round(seconds / (first * iterations)), 1 if first > seconds else 3), MAX_ROUNDS
    )
    benchmark.pedantic(call, rounds=rounds, iterations=iterations)
    benchmark.extra_info["seconds"] = benchmark.stats.stats.min
    return answer
