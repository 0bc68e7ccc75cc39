"""One far, correctly labelled point drags a regression line; logistic regression stays put."""

import matplotlib.pyplot as plt
import numpy as np

from nearplane import plot
from nearplane.linear_model import LinearRegression, LogisticRegression

x = np.r_[np.linspace(0, 3.5, 8), np.linspace(4.5, 8, 8)]
y = np.repeat([0, 1], 8)
cases = {"Two classes": (x, y), "With one far point": (np.r_[x, 40], np.r_[y, 1])}
grid = np.linspace(-2, 42, 400)[:, None]

figure, axes = plt.subplots(1, 2, figsize=(10, 3.4), layout="constrained", width_ratios=[1, 2])
thresholds = []
for ax, (title, (x, y)) in zip(axes, cases.items(), strict=True):
    line = LinearRegression().fit(x[:, None], y)
    logistic = LogisticRegression().fit(x[:, None], y)
    # Each model predicts class 1 to the right of the place where it crosses one half.
    crossings = (
        (0.5 - line.intercept_) / line.coef_[0],
        -logistic.intercept_[0] / logistic.coef_[0, 0],
    )
    thresholds.append(crossings)
    curves = {"least squares": line.predict(grid), "logistic": logistic.predict_proba(grid)[:, 1]}
    styles = zip(curves.items(), crossings, plot.COLORS[2:], ("--", "-"), strict=False)
    for (name, curve), crossing, color, dashes in styles:
        ax.plot(grid, curve, dashes, color=color, label=f"{name}: threshold {crossing:.1f}")
        ax.axvline(crossing, color=color, linestyle=dashes, linewidth=0.8)
    for label, marker in enumerate("o^"):
        ax.scatter(x[y == label], y[y == label], color=plot.COLORS[label], marker=marker, zorder=3)
    ax.axhline(0.5, color="grey", linewidth=0.5)
    ax.set(title=title, xlabel="x", xlim=(-1, x.max() + 1), ylim=(-0.6, 1.4))
    ax.legend(loc="lower right", fontsize="small", framealpha=1)

if __name__ == "__main__":
    plt.show()
