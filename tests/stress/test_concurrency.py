from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import assert_same_bits_on_any_threads, run_python
from tests.zoo import SPECIMENS, answers, assert_same_answers

# Enough for every parallel loop to have several blocks.
N_ROWS = {"SVC": 1500, "SVR": 1500, "SVCCV": 600, "KNeighborsRegressor": 3000}


def fit_and_answer(specimen):
    return answers(*specimen.fitted(N_ROWS.get(specimen.name, 8000)))


@pytest.mark.parametrize("specimen", SPECIMENS, ids=str)
def test_results_have_the_same_bits_on_any_threads(cpp, specimen):
    assert_same_bits_on_any_threads(lambda: fit_and_answer(specimen))


@pytest.mark.parametrize("specimen", SPECIMENS, ids=str)
def test_concurrent_calls_give_the_lone_result(backend, two_threads, specimen):
    shared, queries = specimen.fitted(400)
    expected = answers(shared, queries)

    def work(index):
        return answers(shared if index % 2 else specimen.fitted(400)[0], queries)

    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(work, range(8)):
            assert_same_answers(result, expected)


def test_a_forked_child_gets_the_parents_result(backend):
    code = """
        import os, signal, threading, numpy as np, nearplane
        X = np.random.default_rng(0).normal(size=(3000, 20))
        def query():
            return nearplane.NearestNeighbors().fit(X).kneighbors(X)[1]
        expected, stop = query(), threading.Event()
        def keep_busy():
            while not stop.is_set():
                query()
        busy = threading.Thread(target=keep_busy)
        busy.start()
        for _ in range(3):
            if (child := os.fork()) == 0:
                signal.alarm(300)
                os._exit(0 if (query() == expected).all() else 1)
            print(os.waitpid(child, 0)[1])
        stop.set()
    """
    result = run_python(code, NEARPLANE_BACKEND=backend.name, OMP_NUM_THREADS="2")
    assert result.stdout.split() == ["0", "0", "0"]


@pytest.mark.parametrize("n_rows", [300, 12000], ids=["returning", "polling"])
def test_the_interpreter_can_exit_while_a_daemon_thread_fits(cpp, n_rows):
    code = f"""
        import threading, time, numpy as np
        from nearplane import SVC
        class SlowExit:
            def __del__(self, sleep=time.sleep):
                sleep(0.2)
        def keep_fitting(model, X):
            while True:
                model.fit(X[:, 1:], X[:, 0] > 0)
        X = np.random.default_rng(0).normal(size=({n_rows}, 30))
        threading.Thread(target=keep_fitting, args=(SVC(C=100), X), daemon=True).start()
        time.slow_exit = SlowExit()
        time.sleep(0.1)
    """
    assert run_python(code, check=False, NEARPLANE_BACKEND="cpp").returncode == 0


@pytest.mark.resources
def test_a_thread_limit_keeps_every_worker_unborn(cpp):
    code = """
        import os, numpy as np, threadpoolctl
        from nearplane import SVC, KNeighborsClassifier, LogisticRegression
        X = np.random.default_rng(0).normal(size=(3000, 20))
        def new_threads(limit):
            before = len(os.listdir("/proc/self/task"))
            with threadpoolctl.threadpool_limits(limit, user_api="nearplane"):
                for model in (SVC(), KNeighborsClassifier(), LogisticRegression()):
                    model.fit(X, X[:, 0] > 0).predict(X)
            return len(os.listdir("/proc/self/task")) - before
        print(new_threads(1), new_threads(3))
    """
    assert run_python(code, NEARPLANE_BACKEND="cpp").stdout.split() == ["0", "2"]
