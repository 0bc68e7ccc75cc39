"""One stray point narrows the hard margin. A soft margin pays for slack and stays wide."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_blobs

from nearplane import plot
from nearplane.svm import SVC

X, y = make_blobs(40, centers=[(-1.6, -1), (1.6, 1)], cluster_std=0.65, random_state=1)
X, y = np.vstack([X, [-1.2, 0.9]]), np.append(y, 1)

figure, axes = plt.subplots(1, 2, figsize=(10, 3.4), layout="constrained")
widths = []
for ax, name, C in zip(axes, ("Hard", "Soft"), (np.inf, 0.2), strict=True):
    svm = SVC(kernel="linear", C=C).fit(X, y)
    widths.append(2 / np.linalg.norm(svm.coef_))
    ax.set(xlim=(-4, 6), ylim=(-3, 3), title=f"{name} margin, C = {C}: width {widths[-1]:.2f}")
    plot.margins(svm, X, y, ax=ax, legend=name == "Soft")
ax.get_legend().set_loc("upper right")

if __name__ == "__main__":
    plt.show()
