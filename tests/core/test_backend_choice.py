"""The environment chooses the back end at first use, so each test starts an interpreter."""

import pytest

import nearplane
from tests.support import SUPPORTED_ISAS, run_python

SHOW = "import nearplane; nearplane.show_config()"
# An import of a module whose entry is None fails, and find_spec reports it as absent.
HIDE_EXTENSION = "import sys; sys.modules['nearplane._backend._core'] = None\n"


def report(text):
    return dict(map(str.strip, line.split(":", 1)) for line in text.splitlines())


def test_show_config_names_the_back_end_in_use(backend, two_threads, capsys):
    nearplane.show_config()
    shown = report(capsys.readouterr().out)
    assert (shown["back end"], shown["threads"]) == (backend.name, "2")


def test_the_widest_instruction_set_is_the_default(cpp):
    shown = report(run_python(SHOW, NEARPLANE_BACKEND=None, NEARPLANE_ISA=None).stdout)
    assert shown["back end"] == "cpp"
    assert shown["instruction set"].split()[0] == SUPPORTED_ISAS[-1]


def test_an_instruction_set_can_be_forced(cpp):
    shown = report(
        run_python(SHOW, NEARPLANE_BACKEND="cpp", NEARPLANE_ISA=SUPPORTED_ISAS[0]).stdout
    )
    assert shown["instruction set"].split()[0] == SUPPORTED_ISAS[0]


@pytest.mark.parametrize(
    ("prefix", "variables", "message"),
    [
        ("", {"NEARPLANE_BACKEND": "cuda"}, "must be 'cpp' or 'numba', not 'cuda'"),
        ("", {"NEARPLANE_BACKEND": "cpp", "NEARPLANE_ISA": "mmx"}, "'mmx' is not available"),
        (HIDE_EXTENSION, {"NEARPLANE_BACKEND": "cpp"}, "without its C++ extension"),
    ],
)
def test_an_unavailable_choice_is_an_error(cpp, prefix, variables, message):
    result = run_python(prefix + SHOW, check=False, **variables)
    assert result.returncode != 0
    assert message in result.stderr


@pytest.mark.parametrize(("choice", "n_warnings"), [(None, 1), ("numba", 0)])
def test_falling_back_warns_once_unless_chosen(choice, n_warnings):
    result = run_python(f"{HIDE_EXTENSION}{SHOW}; {SHOW}", NEARPLANE_BACKEND=choice)
    assert report(result.stdout)["back end"] == "numba"
    assert result.stderr.count("RuntimeWarning") == n_warnings


def test_the_fallback_works_where_no_cache_can_be_written():
    code = """
        import numba.core.caching, numpy
        numba.core.caching.CacheImpl._locator_classes = []
        from nearplane import Perceptron
        print(Perceptron().fit([[0.0], [1.0]], [0, 1]).predict([[1.0]]))
    """
    assert run_python(code, NEARPLANE_BACKEND="numba").stdout == "[1]\n"


def test_imports_are_lazy_and_the_cpp_path_never_loads_numba(cpp):
    code = """
        import sys, nearplane
        assert not {"numpy", "sklearn"} & set(sys.modules)
        for name in ("SVC", "Perceptron", "KNeighborsClassifier", "LogisticRegression"):
            X, y = [[0], [1], [2], [7], [8], [9]], [0, 0, 0, 1, 1, 1]
            assert getattr(nearplane, name)().fit(X, y).score(X, y) == 1
        print("numba" in sys.modules)
    """
    assert run_python(code, NEARPLANE_BACKEND="cpp").stdout == "False\n"
