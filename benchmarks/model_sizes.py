"""Print the sizes of fitted k-NN classifiers: `python -m benchmarks.model_sizes`."""

import pickle

import numpy as np

from nearplane import KNeighborsClassifier

CASES = [
    ((100_000, 2), "float32", "kd_tree", "euclidean"),
    ((100_000, 3), "float32", "kd_tree", "cosine"),
    ((100_000, 10), "float64", "kd_tree", "euclidean"),
    ((100_000, 2), "float64", "kd_tree", "haversine"),
    ((20_000, 16), "float32", "brute", "cosine"),
    ((20_000, 784), "float32", "brute", "euclidean"),
    ((20_000, 256), "float32", "brute", "hamming"),
]


def main() -> None:
    print("| rows | algorithm | metric | size over that of X | size over 1.6 X + 24 bytes a row |")
    print("| --- | --- | --- | --- | --- |")
    for shape, dtype, algorithm, metric in CASES:
        X = np.random.default_rng(0).random(shape).astype(dtype)
        X = X.round() if metric == "hamming" else X
        model = KNeighborsClassifier(algorithm=algorithm, metric=metric)
        size = len(pickle.dumps(model.fit(X, np.arange(len(X)) % 3)))
        ratios = f"{size / X.nbytes:.2f} | {size / (1.6 * X.nbytes + 24 * len(X)):.2f}"
        print(f"| {shape[0]} x {shape[1]} {dtype} | {algorithm} | {metric} | {ratios} |")


if __name__ == "__main__":
    main()
