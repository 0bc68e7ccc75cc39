"""One figure that shows each kind of picture."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import make_blobs, make_moons

from nearplane import diagnostics
from nearplane.linear_model import Perceptron
from nearplane.neighbors import KNeighborsClassifier, KNeighborsRegressor
from nearplane.plot._curves import complexity_curve, decomposition
from nearplane.plot._margins import margins
from nearplane.plot._perceptron import perceptron_updates
from nearplane.plot._regions import decision_regions
from nearplane.svm import SVC

_NEIGHBOR_COUNTS = (1, 2, 3, 5, 8, 12, 18, 27, 40, 60)


def overview() -> Figure:
    """Return a figure of the main models on generated data. It needs no display to be saved."""
    figure = Figure(figsize=(13, 7.6), layout="constrained")
    (regions, linear, steps), (kernel, errors, parts) = figure.subplots(2, 3)
    X, y = make_moons(2150, noise=0.3, random_state=0)
    train, test = (X[:150], y[:150]), (X[150:], y[150:])

    for ax in (regions, kernel):
        ax.set(xlim=(-2, 3), ylim=(-1.6, 2.05))
    decision_regions(KNeighborsClassifier(15).fit(*train), *train, ax=regions, legend=False)
    regions.set_title("15 nearest neighbours")
    margins(SVC(C=10, gamma=1).fit(*train), *train, ax=kernel, legend=False)
    kernel.set_title("SVM with the RBF kernel")

    for ax in (linear, steps):
        ax.set(xlim=(-4.5, 6.5), ylim=(-4, 4))
    X, y = make_blobs(50, centers=[(-1.2, -0.8), (1.2, 0.8)], cluster_std=1, random_state=3)
    margins(SVC(kernel="linear").fit(X, y), X, y, ax=linear)
    linear.set_title("Linear SVM with a soft margin")
    perceptron_updates(Perceptron(fit_intercept=False), X, y, n_updates=2, ax=steps)
    steps.set_title("One update of the perceptron")

    curve = diagnostics.complexity_curve(
        KNeighborsClassifier(), *train, *test, "n_neighbors", _NEIGHBOR_COUNTS, n_rounds=0
    )
    complexity_curve(curve, ax=errors).set_title("Training and test error")
    decomposition({k: _simulate(k) for k in _NEIGHBOR_COUNTS}, ax=parts)
    parts.set(xlabel="n_neighbors", title="Bias and variance in regression")
    return figure


def _simulate(n_neighbors: int) -> diagnostics.BiasVariance:
    return diagnostics.simulate_bias_variance(
        KNeighborsRegressor(n_neighbors),
        truth=lambda X: np.sin(6 * X[:, 0]),
        sample_inputs=lambda rng, n: rng.uniform(size=(n, 1)),
        noise_std=0.4,
        n_train=100,
        X_test=np.linspace(0, 1, 100)[:, None],
        n_rounds=50,
        random_state=0,
    )
