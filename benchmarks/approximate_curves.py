"""Draw the curves of docs/approximate.md: `python -m benchmarks.approximate_curves`."""

import io
import pickle
import timeit
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.ticker import NullLocator
from PIL import Image

from benchmarks import datasets
from benchmarks.approximate_quality import ALGORITHMS, K, recall
from nearplane import KNeighborsClassifier, NearestNeighbors, NearestPrototypeClassifier

IMAGES = Path(__file__).parents[1] / "docs" / "images" / "approximate"
TARGETS = (0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99)
GROUP_SIZES = (2, 5, 10, 20, 50, 100)
PARTITIONERS = ("kmeans", "truncated_tree", "lsh")
MARKERS = "os^"
REFERENCE: dict[str, Any] = {"color": "0.35", "linestyle": "--", "linewidth": 1}


def queries_per_second(model: Any, queries: Any) -> float:
    return len(queries) / min(timeit.repeat(lambda: model.kneighbors(queries), number=1, repeat=3))


def draw_search() -> Any:
    X, _, queries, _ = datasets.fashion_mnist()
    exact = NearestNeighbors(n_neighbors=K).fit(X)
    truth = exact.kneighbors(queries, return_distance=False)
    figure, (asked, speed) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
    for algorithm, marker in zip(ALGORITHMS, MARKERS, strict=True):
        recalls, rates = [], []
        for target in TARGETS:
            model = NearestNeighbors(
                n_neighbors=K, algorithm=algorithm, target_recall=target, random_state=0
            ).fit(X)
            recalls.append(recall(model.kneighbors(queries, return_distance=False), truth))
            rates.append(queries_per_second(model, queries) / 1000)
        asked.plot(TARGETS, recalls, marker=marker, markersize=4, label=algorithm)
        speed.plot(recalls, rates, marker=marker, markersize=4)
    asked.plot([TARGETS[0], 1], [TARGETS[0], 1], label="the target", **REFERENCE)
    asked.set(xlabel="target_recall", ylabel="recall on test images")
    asked.legend()
    speed.axhline(queries_per_second(exact, queries) / 1000, label="exact search", **REFERENCE)
    speed.set(xlabel="recall on test images", ylabel="thousand queries a second", ylim=0)
    speed.legend()
    figure.suptitle(f"Fashion-MNIST: {K} neighbours among 60,000 images")
    return figure


def draw_sizes() -> Any:
    figure, panels = plt.subplots(1, 3, figsize=(9, 3.4), layout="constrained")
    for ax, name in zip(panels, ("usps", "pendigits", "letter"), strict=True):
        draw_size_panel(ax, datasets.split(name))
        ax.set(title=name, xscale="log", xlabel="size, as a share of 5-NN's")
        ax.set_xticks([0.01, 0.03, 0.1, 0.3, 1], ["1%", "3%", "10%", "30%", "100%"])
        ax.xaxis.set_minor_locator(NullLocator())
    panels[0].set(ylabel="test accuracy")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def draw_size_panel(ax: Any, data: datasets.Split) -> None:
    X, y, *test = data
    full_size = len(pickle.dumps(KNeighborsClassifier().fit(X, y)))

    def plot(models: list[Any], **style: Any) -> None:
        sizes = [len(pickle.dumps(model)) / full_size for model in models]
        ax.plot(sizes, [model.score(*test) for model in models], markersize=4, **style)

    for partitioner, marker in zip(PARTITIONERS, MARKERS, strict=True):
        models = [
            NearestPrototypeClassifier(size, partitioner=partitioner, random_state=0).fit(X, y)
            for size in GROUP_SIZES
        ]
        plot(models, marker=marker, label=partitioner)
    shuffled = np.random.default_rng(0).permutation(len(X))
    samples = [shuffled[::step] for step in (1, *GROUP_SIZES)]
    models = [KNeighborsClassifier().fit(X[rows], y[rows]) for rows in samples]
    plot(models, marker="x", label="5-NN on a random sample", **REFERENCE)


def save(figure: Any, name: str) -> None:
    for ax in figure.axes:
        ax.grid(color="0.92")
    figure.savefig(buffer := io.BytesIO(), dpi=90)
    # A palette makes the file a third of the size.
    image = Image.open(buffer).convert("RGB").quantize(96, Image.Quantize.MAXCOVERAGE)
    image.save(IMAGES / f"{name}.png", optimize=True)


if __name__ == "__main__":
    plt.switch_backend("agg")
    IMAGES.mkdir(exist_ok=True)
    save(draw_search(), "search")
    save(draw_sizes(), "sizes")
