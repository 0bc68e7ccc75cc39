"""Least squares, 1-NN and 15-NN on two classes that are each a mixture of ten Gaussians."""

import matplotlib.pyplot as plt
import numpy as np

from nearplane import plot
from nearplane.linear_model import LeastSquaresClassifier
from nearplane.neighbors import KNeighborsClassifier

rng = np.random.default_rng(21)
centres = rng.normal(size=(2, 10, 2)) + np.eye(2)[:, None]
labels = np.arange(5200) % 2
rows = centres[labels, rng.integers(10, size=5200)] + rng.normal(scale=0.45, size=(5200, 2))
X, y, X_test, y_test = rows[:200], labels[:200], rows[200:], labels[200:]

models = {
    "Least squares": LeastSquaresClassifier(),
    "1-NN": KNeighborsClassifier(1),
    "15-NN": KNeighborsClassifier(15),
}
figure, axes = plt.subplots(1, 3, figsize=(10, 3.8), layout="constrained")
errors = {}
for ax, (name, model) in zip(axes, models.items(), strict=True):
    plot.decision_regions(model.fit(X, y), X, y, ax=ax, legend=False)
    errors[name] = train, test = 1 - model.score(X, y), 1 - model.score(X_test, y_test)
    ax.set_title(f"{name}\ntraining error {train:.0%}, test error {test:.0%}")

if __name__ == "__main__":
    plt.show()
