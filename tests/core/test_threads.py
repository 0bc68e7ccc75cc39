import os
import threading

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from nearplane._backend.fallback.runtime import parallel_blocks, parallel_for
from nearplane._threads import single_threaded_blas, thread_count
from tests.support import run_python

COUNT = "from nearplane._threads import thread_count; print(thread_count(-1))"


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.mark.parametrize(
    ("n_jobs", "expected"), [(None, 6), (-1, 6), (-2, 5), (-9, 1), (1, 1), (4, 4), (50, 6)]
)
def test_n_jobs_counts_within_the_limit(n_jobs, expected):
    with threadpool_limits(6, user_api="nearplane"):
        assert thread_count(n_jobs) == expected


def test_a_limit_on_all_libraries_applies_and_is_lifted(two_threads):
    with threadpool_limits(1):
        assert thread_count() == 1
    assert thread_count() == 2


@pytest.mark.parametrize(("value", "expected"), [("1", 1), ("5,2", 5)])
def test_omp_num_threads_sets_the_default(value, expected):
    assert int(run_python(COUNT, OMP_NUM_THREADS=value).stdout) == expected


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs Linux")
@pytest.mark.parametrize(("n_allowed", "expected"), [(64, 2), (1, 1)])
@pytest.mark.parametrize(
    "files",
    [
        {"cpu.max": "150000 100000"},
        {"cpu/cpu.cfs_quota_us": "150000", "cpu/cpu.cfs_period_us": "100000"},
    ],
    ids=["cgroup v2", "cgroup v1"],
)
def test_a_container_quota_and_the_affinity_mask_cap_the_threads(files, n_allowed, expected):
    pretend = f"""
import builtins, io, os
files = {{"/sys/fs/cgroup/" + name: text for name, text in {files!r}.items()}}
real_open, real_exists = open, os.path.exists
builtins.open = lambda p, *a, **k: io.StringIO(files[p]) if p in files else real_open(p, *a, **k)
os.path.exists = lambda p: p in files if "cgroup" in str(p) else real_exists(p)
os.cpu_count = lambda: 64
os.sched_getaffinity = lambda pid: set(range({n_allowed}))
"""
    assert int(run_python(pretend + COUNT, OMP_NUM_THREADS=None).stdout) == expected


def test_blas_gets_its_threads_back_when_the_last_user_leaves():
    entered, leave = threading.Event(), threading.Event()

    def other_user():
        with single_threaded_blas():
            entered.set()
            leave.wait()

    with single_threaded_blas():  # Loads SciPy's BLAS.
        pass
    with threadpool_limits(2, user_api="blas"):
        thread = threading.Thread(target=other_user)
        with single_threaded_blas():
            thread.start()
            entered.wait()
        during = blas_threads()
        leave.set()
        thread.join()
        assert (during, blas_threads()) == ({1}, {2})


@pytest.mark.parametrize("threads", [1, 3])
def test_fallback_blocks_cover_the_range_once(threads):
    seen = []
    parallel_blocks(103, 10, lambda begin, end: seen.extend(range(begin, end)), threads)
    assert sorted(seen) == list(range(103))


def test_an_error_in_a_fallback_task_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        parallel_for(20, lambda i: 1 / (i - 7), 3)
