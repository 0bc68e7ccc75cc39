"""Errors in the course of training, with many more columns than the classes depend on."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.ensemble import AdaBoostClassifier

from nearplane import plot
from nearplane.diagnostics import training_curve
from nearplane.linear_model import Perceptron

rng = np.random.default_rng(0)
X = rng.normal(size=(4300, 100)) / np.arange(1, 101) ** 0.7
y = X[:, 0] - X[:, 1] + rng.normal(scale=0.7, size=4300) > 0
train, test = (X[:300], y[:300]), (X[300:], y[300:])

models = {
    "Averaged perceptron": Perceptron(variant="averaged", max_iter=100),
    "AdaBoost, from scikit-learn": AdaBoostClassifier(n_estimators=60, random_state=0),
}
curves = [training_curve(model, *train, *test) for model in models.values()]

figure, axes = plt.subplots(1, 2, figsize=(10, 3.4), layout="constrained")
for ax, name, curve in zip(axes, models, curves, strict=True):
    plot.training_curve(curve, ax=ax).set_title(name)

if __name__ == "__main__":
    plt.show()
