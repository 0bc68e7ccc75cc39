"""Bias, variance and noise of polynomials and of k-NN, where the true function is known."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from nearplane import plot
from nearplane.diagnostics import simulate_bias_variance
from nearplane.linear_model import LinearRegression
from nearplane.neighbors import KNeighborsRegressor


def simulate(model):
    return simulate_bias_variance(
        model,
        truth=lambda X: np.sin(3 * X[:, 0]),
        sample_inputs=lambda rng, n: rng.uniform(-1, 1, size=(n, 1)),
        noise_std=0.4,
        n_train=50,
        X_test=np.linspace(-0.9, 0.9, 100)[:, None],
        n_rounds=100,
        random_state=0,
    )


by_k = {k: simulate(KNeighborsRegressor(k)) for k in (1, 2, 3, 5, 8, 12, 16, 20, 25, 30)}
by_degree = {
    f"degree {degree}": simulate(make_pipeline(PolynomialFeatures(degree), LinearRegression()))
    for degree in (1, 3, 10)
}

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
plot.decomposition(by_k, ax=left).set(title="k-NN", xlabel="k")
plot.decomposition(by_degree, ax=right).set(title="Polynomials by least squares")

if __name__ == "__main__":
    plt.show()
