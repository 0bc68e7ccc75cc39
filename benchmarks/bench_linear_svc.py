"""LinearSVC: fits to within 1e-4 of the best objective. scikit-learn-intelex has no such class."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.svm import LinearSVC as SklearnLinearSVC

from benchmarks import baselines
from benchmarks import margin_cases as cases
from benchmarks.harness import Case, suite
from nearplane.svm import LinearSVC

# Where the dual solver ends in reasonable time.
SUITS_DUAL = "dna", "reuters_r8", "sms_spam", "100 x 5", "150 x 4", "200 x 5000"
# The loosest power of ten that gives a right answer, where the search for it takes long.
PRIMAL_TOLERANCES = {"1M x 24": 1e-3, "100k x 250": 1e-3, "usps": 1e-5, "covertype": 1e-3}
WITH_BASELINE = "1M x 24", "spam", "letter", "reuters_r8 tf-idf"


squared_hinge = baselines.LinearSVC.loss


def hinge(y: Any, scores: Any) -> tuple[float, Any]:
    return np.maximum(1 - baselines.signs_of(y, scores.shape[1]) * scores, 0).sum(), None


def peer(tolerances: Any, **options: Any) -> Any:
    make = partial(SklearnLinearSVC, max_iter=5000, random_state=0, **options)
    return cases.at_loosest(make, tolerances)


def fit_case(family: str, name: str, load: Any) -> Case:
    peers, known = {}, PRIMAL_TOLERANCES.get(name)
    if name not in ("reuters_r8", "200 x 5000"):  # Its primal solver is ten times slower there.
        peers["primal"] = peer([known] if known else (1e-2, 1e-3, 1e-4, 1e-5, 1e-7), dual=False)
    if name.startswith(SUITS_DUAL):
        peers["dual"] = peer((1, 1e-1, 1e-2, 1e-3, 1e-4), dual=True)
    problem = partial(cases.Problem, load, squared_hinge, partial(LinearSVC, tol=1e-12))
    plain = name in WITH_BASELINE
    baseline = cases.fit(baselines.LinearSVC) if plain else None
    return Case(family, name, problem, cases.check, cases.fit(LinearSVC), peers, baseline, plain)


def variant_case(name: str, **options: Any) -> Case:
    l1, ours = "penalty" in options, partial(LinearSVC, **options)
    tight = partial(ours, tol=1e-12 if l1 else 1e-7, max_iter=100_000)
    load = (cases.TUNED | cases.UNSEEN)[name]
    problem = partial(cases.Problem, load, squared_hinge if l1 else hinge, tight, l1)
    peers = {"scikit-learn": peer((1e-1, 1e-2, 1e-3, 1e-4, 1e-5), **options)}
    family = "LinearSVC L1" if l1 else "LinearSVC hinge"
    return Case(family, name, problem, cases.check, cases.fit(ours), peers, numba=False)


test_speed = suite(
    [
        *(fit_case("LinearSVC fit", *item) for item in (cases.LARGE | cases.TUNED).items()),
        *(fit_case("LinearSVC unseen", *item) for item in cases.UNSEEN.items()),
        *(fit_case("LinearSVC shapes", *item) for item in cases.SHAPES.items()),
        *(
            variant_case(name, loss="hinge")
            for name in ("spam", "dna", "htru2", "pendigits", "sms_spam")
        ),
        *(variant_case(name, penalty="l1") for name in ("spam", "htru2", "sms_spam")),
    ]
)
