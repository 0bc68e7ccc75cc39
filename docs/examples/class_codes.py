"""Regressing on the codes 0 to 3 invents an order of the classes. One-hot codes do not."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.datasets import make_blobs

from nearplane import plot
from nearplane.linear_model import LeastSquaresClassifier, LinearRegression


class RoundedRegression(ClassifierMixin):
    """Fits one plane to the class numbers, and predicts the nearest number."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        self.plane_ = LinearRegression().fit(X, y)
        return self

    def predict(self, X):
        return np.rint(self.plane_.predict(X)).clip(0, self.classes_[-1]).astype(int)


centres = [(-2, -1.6), (2, -1.6), (2, 1.6), (-2, 1.6)]
X, y = make_blobs(200, centers=centres, cluster_std=0.7, random_state=0)
models = {"Integer codes": RoundedRegression(), "One-hot codes": LeastSquaresClassifier()}

figure, axes = plt.subplots(1, 2, figsize=(10, 4.1), layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    plot.decision_regions(model.fit(X, y), X, y, ax=ax, legend=False)
    ax.set_title(f"{name}: accuracy {model.score(X, y):.1%}")
figure.legend(*ax.get_legend_handles_labels(), loc="outside right center", title="class")

if __name__ == "__main__":
    plt.show()
