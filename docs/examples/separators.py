"""Many lines separate these classes. The SVM picks the one with the widest margin."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_blobs

from nearplane import plot
from nearplane.linear_model import Perceptron
from nearplane.svm import SVC

X, y = make_blobs(40, centers=[(-1.6, -1), (1.6, 1)], cluster_std=0.65, random_state=1)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.4), layout="constrained")
for ax in (left, right):
    ax.set(xlim=(-4, 6), ylim=(-3, 3))
plot.points(X, y, ax=left, legend=False).set_title("Perceptrons from five orders of the rows")
for seed in range(5):
    plot.boundary(Perceptron(random_state=seed).fit(X, y), X, ax=left, linewidth=0.8)

svm = SVC(kernel="linear", C=np.inf).fit(X, y)
plot.margins(svm, X, y, ax=right).set_title("The maximum margin")
right.get_legend().set_loc("upper right")

if __name__ == "__main__":
    plt.show()
