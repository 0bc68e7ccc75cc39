"""Training and test error against an RBF SVM's gamma, and the parts of the test error."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons

from nearplane import plot
from nearplane.diagnostics import complexity_curve
from nearplane.svm import SVC

X, y = make_moons(1150, noise=0.3, random_state=0)
train, test = (X[:150], y[:150]), (X[150:], y[150:])
gammas = np.logspace(-2, 3, 11)
curve = complexity_curve(SVC(), *train, *test, "gamma", gammas, n_rounds=25, random_state=0)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
plot.complexity_curve(curve, ax=left).set_title("Fitted to the training set")
plot.decomposition(curve, ax=right).set_title("Test error over resampled training sets")

if __name__ == "__main__":
    plt.show()
