"""Logistic regression: fits to within 1e-4 of the best objective, and prediction."""

from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from scipy.special import softmax

from benchmarks import baselines
from benchmarks import margin_cases as cases
from benchmarks.harness import Case, suite
from nearplane.linear_model import LogisticRegression

TOLERANCES = 1e-3, 1e-4, 1e-5, 1e-6, 1e-8
# The solvers that came within twice the time of the fastest, each at the loosest power of ten that
# gives a right answer. The search takes minutes, so it is repeated only for the other cases.
CONTENDERS = {
    "1M x 24": {"lbfgs": 1e-3, "intelex": 1e-3},
    "100k x 250": {"lbfgs": 1e-3, "intelex": 1e-3},
    "adult": {"lbfgs": 1e-4, "newton-cg": 1e-3, "newton-cholesky": 1e-3, "intelex": 1e-3},
    "letter": {"lbfgs": 1e-4, "newton-cg": 1e-4},
    "dna": {"newton-cg": 1e-4, "intelex": 1e-3},
    "usps": {"newton-cg": 1e-5},
    "reuters_r8": {"newton-cg": 1e-5},
    "reuters_r8 tf-idf": {"newton-cg": 1e-4},
    "pendigits": {"lbfgs": 1e-5, "newton-cg": 1e-4, "newton-cholesky": 1e-3, "intelex": 1e-3},
    "covertype": {"newton-cg": 1e-4, "newton-cholesky": 1e-4},
    "skin": {"lbfgs": 1e-3, "newton-cholesky": 1e-3, "intelex": 1e-3},
}
WITH_BASELINE = "1M x 24", "spam", "letter", "reuters_r8 tf-idf"


def peer(name: str, **options: Any) -> Any:
    package, solver = ("sklearnex", "lbfgs") if name == "intelex" else ("sklearn", name)
    kind = import_module(f"{package}.linear_model").LogisticRegression
    if solver.startswith("newton-cd") and solver not in kind.__doc__:
        raise ImportError("it needs scikit-learn 1.10")
    return kind(solver=solver, max_iter=2000, **options)


def contenders(name: str) -> dict[str, Any]:
    """The tolerances to try, for each solver that suits the case."""
    if name in CONTENDERS:
        return {solver: [tol] for solver, tol in CONTENDERS[name].items()}
    solvers = dict.fromkeys(("lbfgs", "newton-cg", "newton-cholesky", "intelex"), TOLERANCES)
    if name.startswith(("sms_spam", "200 x 5000")):
        del solvers["newton-cholesky"]  # Too many unknowns.
    if name.startswith("sms_spam"):
        del solvers["intelex"]  # It hands sparse input to lbfgs.
    if "classes" not in name and name != "5000 x 600":
        solvers["liblinear"] = (1e-2, *TOLERANCES)
    return solvers


def fit_case(family: str, name: str, load: Any) -> Case:
    peers = {
        solver: cases.at_loosest(partial(peer, solver), tolerances)
        for solver, tolerances in contenders(name).items()
    }
    problem = partial(
        cases.Problem,
        load,
        baselines.LogisticRegression.loss,
        partial(LogisticRegression, tol=1e-10),
    )
    plain = name in WITH_BASELINE
    baseline = cases.fit(baselines.LogisticRegression) if plain else None
    ours = cases.fit(LogisticRegression)
    return Case(family, name, problem, cases.check, ours, peers, baseline, numba=plain)


def l1_case(name: str, load: Any) -> Case:
    ours = partial(LogisticRegression, l1_ratio=1)
    problem = partial(
        cases.Problem, load, baselines.LogisticRegression.loss, partial(ours, tol=1e-10), l1=True
    )
    # The Gram solver would form a matrix of all pairs of words.
    solvers = ["liblinear", "newton-cd"] + ["newton-cd-gram"] * (name != "sms_spam")
    peers = {
        solver: cases.at_loosest(
            partial(peer, solver, l1_ratio=1, random_state=0), (1e-2, 1e-3, 1e-4, 1e-5)
        )
        for solver in solvers
    }
    return Case("logistic L1", name, problem, cases.check, cases.fit(ours), peers, numba=False)


def predict_case(name: str, method: str, n_rows: int, n_classes: int) -> Case:
    def predict(make: Any) -> Any:
        def prepare(data: Any) -> Any:
            model, queries = make().fit(data[0][:2000], data[1][:2000]), data[0][:n_rows]
            call = getattr(model, method)
            return lambda: (model, call(queries))

        return prepare

    def check(data: Any, answer: Any) -> None:
        model, found = answer
        scores = data[0][:n_rows] @ model.coef_.T + model.intercept_
        expected = softmax(scores if n_classes > 2 else scores * [0, 1], axis=1)
        assert np.allclose(found, expected.argmax(axis=1) if method == "predict" else expected)

    load = partial(cases.generated, max(n_rows, 2000), 20, n_classes)
    peers = {"scikit-learn": predict(partial(peer, "lbfgs"))}
    ours = predict(LogisticRegression)
    return Case("logistic prediction", f"{method}, {name}", load, check, ours, peers, numba=False)


test_speed = suite(
    [
        *(fit_case("logistic fit", *item) for item in (cases.LARGE | cases.TUNED).items()),
        *(fit_case("logistic unseen", *item) for item in cases.UNSEEN.items()),
        *(fit_case("logistic shapes", *item) for item in cases.SHAPES.items()),
        l1_case("spam", cases.TUNED["spam"]),
        l1_case("htru2", cases.UNSEEN["htru2"]),
        l1_case("sms_spam", cases.UNSEEN["sms_spam"]),
        predict_case("one row", "predict", 1, 2),
        predict_case("one row", "predict_proba", 1, 2),
        predict_case("one row, 10 classes", "predict_proba", 1, 10),
        predict_case("1M rows", "predict_proba", 1_000_000, 2),
        predict_case("200k rows, 10 classes", "predict_proba", 200_000, 10),
    ]
)
