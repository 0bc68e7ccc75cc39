"""The perceptron adds y x to its normal vector at each mistake, until none is left."""

import matplotlib.pyplot as plt

from nearplane import plot
from nearplane.linear_model import Perceptron

X = [[2.4, 0.3], [-0.6, 2.2], [2.9, -1], [0.7, 3], [-0.9, 0.8], [1, -2.4], [-1, -2], [-2.6, 0.5]]
y = [1, 1, 1, 1, -1, -1, -1, -1]

figure, axes = plt.subplots(1, 3, figsize=(10, 3.1), layout="constrained")
for n_updates, ax in enumerate(axes, 1):
    ax.set(xlim=(-3.6, 3.6), ylim=(-3.6, 3.6))
    plot.perceptron_updates(Perceptron(fit_intercept=False), X, y, n_updates, ax=ax, legend=False)
figure.legend(*axes[-1].get_legend_handles_labels(), loc="outside right center")

if __name__ == "__main__":
    plt.show()
