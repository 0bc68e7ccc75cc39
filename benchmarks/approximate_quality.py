"""Print recall and accuracy over several seeds: `python -m benchmarks.approximate_quality`."""

import pickle
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks import datasets
from nearplane import KNeighborsClassifier, NearestNeighbors, NearestPrototypeClassifier

K = 10
ALGORITHMS = ("prototypes", "truncated_tree", "lsh")
TARGETS = (0.9, 0.99)
N_QUERIES = 4000


def recall(found: Any, truth: Any) -> float:
    """The share of the exact search's rows that were found. A tied row does not count."""
    return float((found[:, :, None] == truth[:, None, :]).any(axis=2).mean())


def search_problems() -> Iterator[tuple[str, Any, Any]]:
    for name in ("usps", "letter", "pendigits", "covertype"):
        yield name, *datasets.split(name)[::2]
    yield "Fashion-MNIST", *datasets.fashion_mnist()[::2]
    for n_cols in (16, 64):
        points = np.random.default_rng(0).standard_normal((100_000 + N_QUERIES, n_cols), np.float32)
        yield f"Gaussian 100k x {n_cols}", points[N_QUERIES:], points[:N_QUERIES]


def lowest_recall(X: Any, queries: Any, truth: Any, algorithm: str, target: float) -> str:
    recalls = []
    for seed in range(3):
        model = NearestNeighbors(
            n_neighbors=K, algorithm=algorithm, target_recall=target, random_state=seed
        ).fit(X)
        if model.algorithm_ == algorithm:
            recalls.append(recall(model.kneighbors(queries, return_distance=False), truth))
    return f"{min(recalls):.3f}" if recalls else "exact"


def recall_rows() -> Iterator[list[str]]:
    yield ["data", "target", *ALGORITHMS]
    for name, X, queries in search_problems():
        asked = queries[:N_QUERIES]
        truth = NearestNeighbors(n_neighbors=K).fit(X).kneighbors(asked, return_distance=False)
        for target in TARGETS:
            yield [
                name,
                str(target),
                *(lowest_recall(X, asked, truth, a, target) for a in ALGORITHMS),
            ]


def accuracy_rows() -> Iterator[list[str]]:
    yield ["data", "5-NN", "prototypes, mean", "prototypes, lowest", "times smaller"]
    for name in ("usps", "pendigits", "letter", "covertype", "htru2"):
        X, y, *test = datasets.split(name)
        large = KNeighborsClassifier(5).fit(X, y)
        small = [NearestPrototypeClassifier(10, random_state=seed).fit(X, y) for seed in range(20)]
        scores = [model.score(*test) for model in small]
        shrinking = len(pickle.dumps(large)) / max(len(pickle.dumps(model)) for model in small)
        accuracies = (large.score(*test), np.mean(scores), min(scores))
        yield [name, *(f"{accuracy:.2%}" for accuracy in accuracies), f"{shrinking:.1f}"]


def print_table(rows: Iterator[list[str]]) -> None:
    header = next(rows)
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print()


if __name__ == "__main__":
    print_table(recall_rows())
    print_table(accuracy_rows())
