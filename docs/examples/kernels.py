"""The linear, polynomial and RBF kernels on two rings."""

import matplotlib.pyplot as plt
from sklearn.datasets import make_circles

from nearplane import plot
from nearplane.svm import SVC

X, y = make_circles(160, noise=0.11, factor=0.45, random_state=0)
models = {
    "Linear": SVC(kernel="linear"),
    "Quadratic": SVC(kernel="poly", degree=2, gamma=1, coef0=1, C=10),
    "RBF": SVC(kernel="rbf", gamma=4, C=10),
}

figure, axes = plt.subplots(1, 3, figsize=(10, 3.4), layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    plot.decision_regions(model.fit(X, y), X, y, ax=ax, legend=False)
    ax.set_title(f"{name}: accuracy {model.score(X, y):.0%}")

if __name__ == "__main__":
    plt.show()
