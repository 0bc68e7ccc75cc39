"""Each model as one would write it in vectorised NumPy, with no check of its input."""

from functools import cache
from itertools import combinations

import numpy as np
from scipy import optimize, sparse
from scipy.special import expit, log_softmax, softmax


def dense(X):
    return X.toarray() if sparse.issparse(X) else np.asarray(X)


def _rows(X):
    return X if sparse.issparse(X) else np.asarray(X)


def _squared_norms(X):
    return np.ravel(X.multiply(X).sum(axis=1)) if sparse.issparse(X) else np.vecdot(X, X)


def _scores_in_blocks(X, queries, by_length=True):
    """Half the squared distances, less half the query's squared length; or minus the products."""
    half_norms = _squared_norms(X) / 2 if by_length else 0
    step, columns = 2**22 // X.shape[0] + 64, X.T.tocsr() if sparse.issparse(X) else X.T
    for begin in range(0, queries.shape[0], step):
        block = queries[begin : begin + step]
        yield block, half_norms - dense(block @ columns)


def nearest(X, queries, k, by_length=True):
    """A matrix product and a partial sort. Returns the scores and the rows."""
    found = []
    for _, scores in _scores_in_blocks(X, queries, by_length):
        rows = scores.argpartition(k - 1, axis=1)[:, :k]
        rows = np.take_along_axis(rows, np.take_along_axis(scores, rows, 1).argsort(axis=1), 1)
        found.append((np.take_along_axis(scores, rows, 1), rows))
    return tuple(map(np.vstack, zip(*found, strict=True)))


class NearestNeighbors:
    def fit(self, X, y=None):
        self.X, self.y = _rows(X), y
        return self

    def kneighbors(self, Q):
        scores, rows = nearest(self.X, Q := _rows(Q), 5)
        return np.sqrt(np.maximum(2 * scores + _squared_norms(Q)[:, None], 0)), rows

    def kneighbors_graph(self, Q, mode):
        distances, rows = self.kneighbors(Q)
        parts = distances.ravel(), rows.ravel(), np.arange(0, rows.size + 1, 5)
        return sparse.csr_matrix(parts, (len(rows), self.X.shape[0]))

    def radius_neighbors(self, Q, radius):
        distances, rows = [], []
        for block, scores in _scores_in_blocks(self.X, _rows(Q)):
            for squares in 2 * scores + _squared_norms(block)[:, None]:
                rows.append(np.flatnonzero(squares <= radius**2))
                distances.append(np.sqrt(np.maximum(squares[rows[-1]], 0)))
        return distances, rows


class KNeighborsRegressor(NearestNeighbors):
    def predict(self, Q):
        return self.y[self.kneighbors(Q)[1]].mean(axis=1)


class KNeighborsClassifier(NearestNeighbors):
    def fit(self, X, y):
        self.classes_, codes = np.unique(y, return_inverse=True)
        return super().fit(X, codes)

    def predict_proba(self, Q):
        return np.eye(len(self.classes_))[self.y[self.kneighbors(Q)[1]]].mean(axis=1)

    def predict(self, Q):
        return self.classes_[self.predict_proba(Q).argmax(axis=1)]


def smo(X, gamma, target, lower, upper, epsilon=0.0):
    """An RBF machine's coefficients and intercept, by second-order pairs and cached rows."""
    residual, coef, norms = target.astype(float), np.zeros(len(X)), np.vecdot(X, X)
    row = cache(lambda i: np.exp(gamma * (2 * (X @ X[i]) - norms - norms[i])))
    while True:
        up = down = residual
        if epsilon:
            up = residual + np.where(coef < 0, epsilon, -epsilon)
            down = residual - np.where(coef > 0, epsilon, -epsilon)
        i = np.where(coef < upper, up, -np.inf).argmax()
        slope = np.where(coef > lower, up[i] - down, 0).clip(0)
        if slope.max() < 1e-3:
            return coef, up[i]
        curvature = np.maximum(2 - 2 * row(i), 1e-12)
        j = (slope * slope / curvature).argmax()
        # A step ends where a coefficient reaches a bound, or the kink at zero.
        rise, fall = upper[i] * (coef[i] >= 0) - coef[i], coef[j] - lower[j] * (coef[j] <= 0)
        step = min(slope[j] / curvature[j], rise, fall)
        coef[i] += step
        coef[j] -= step
        residual -= step * (row(i) - row(j))


class _KernelMachine:
    """`machines` holds the rows, coefficients and intercept of each problem."""

    def _solve(self, X, problems):
        self.X = X = dense(X)
        self.gamma = 1 / (X.shape[1] * X.var())
        self.machines = [(rows, *smo(X[rows], self.gamma, *rest)) for rows, *rest in problems]
        coef = sparse.lil_array((len(self.machines), len(X)))
        for p, (rows, values, _) in enumerate(self.machines):
            coef[p, rows] = values
        support = np.unique(coef.nonzero()[1])
        self.vectors, self.coef = X[support], coef.tocsr()[:, support]
        self.intercept = np.array([machine[2] for machine in self.machines])
        return self

    def _decisions(self, Q):
        Q, V = dense(Q), self.vectors
        squares = np.vecdot(V, V)[:, None] + np.vecdot(Q, Q) - 2 * V @ Q.T
        return (self.coef @ np.exp(-self.gamma * squares)).T + self.intercept


class SVR(_KernelMachine):
    def fit(self, X, y):
        ones = np.ones(len(y))
        return self._solve(X, [(np.arange(len(y)), y, -ones, ones, 0.1)])

    def predict(self, Q):
        return self._decisions(Q)[:, 0]


class SVC(_KernelMachine):
    def fit(self, X, y):
        self.classes_, codes = np.unique(y, return_inverse=True)
        self.pairs = np.array(list(combinations(range(len(self.classes_)), 2)))
        problems = []
        for first, second in self.pairs:
            rows = np.flatnonzero((codes == first) | (codes == second))
            target = np.where(codes[rows] == first, 1.0, -1.0)
            problems.append((rows, target, np.minimum(target, 0), np.maximum(target, 0)))
        return self._solve(X, problems)

    def decision_function(self, Q):
        wins, ballots = self._decisions(Q) > 0, np.eye(len(self.classes_))[self.pairs.T]
        return wins @ ballots[0] + ~wins @ ballots[1]

    def predict(self, Q):
        return self.classes_[self.decision_function(Q).argmax(axis=1)]


def best_columns(scores):
    scores = scores.reshape(len(scores), -1)
    return scores.argmax(axis=1) if scores.shape[1] > 1 else (scores[:, 0] > 0) * 1


def signs_of(y, n_scores):
    return np.where(y[:, None] == (np.arange(n_scores) if n_scores > 1 else 1), 1.0, -1.0)


class LinearRegression:
    def fit(self, X, y):
        X = dense(X)
        centre, level = X.mean(axis=0), y.mean(axis=0)
        self.coef_ = self._solve(X - centre, y - level).T
        self.intercept_ = level - self.coef_ @ centre
        return self

    def _solve(self, X, y):
        return np.linalg.lstsq(X, y)[0]

    def predict(self, X):
        return _rows(X) @ self.coef_.T + self.intercept_


class Ridge(LinearRegression):
    def _solve(self, X, y):
        if len(X) < X.shape[1]:
            return X.T @ np.linalg.solve(X @ X.T + np.eye(len(X)), y)
        return np.linalg.solve(X.T @ X + np.eye(X.shape[1]), X.T @ y)


class _LinearClassifier:
    """`_solve` returns a row for each score: its coefficients, then its intercept."""

    def fit(self, X, y):
        self.classes_, codes = np.unique(y, return_inverse=True)
        rows = self._solve(_rows(X), codes, len(self.classes_) if len(self.classes_) > 2 else 1)
        self.coef_, self.intercept_ = rows[:, :-1], rows[:, -1]
        return self

    decision_function = LinearRegression.predict

    def predict(self, X):
        return self.classes_[best_columns(self.decision_function(X))]


class LeastSquaresClassifier(_LinearClassifier):
    def _solve(self, X, codes, n_scores):
        model = LinearRegression().fit(X, signs_of(codes, n_scores))
        return np.column_stack([model.coef_, model.intercept_])


class Perceptron(_LinearClassifier):
    """Scores a window of rows at once, and skips to the first mistake in it."""

    n_iter_ = 10

    def _solve(self, X, codes, n_scores):
        X, rng = np.c_[dense(X), np.ones(len(codes))], np.random.default_rng(0)
        weights = np.zeros((n_scores, X.shape[1]))
        for w, signs in zip(weights, signs_of(codes, n_scores).T, strict=True):
            signed = X * signs[:, None]
            for _ in range(self.n_iter_):
                rows, i = signed[rng.permutation(len(X))], 0
                while i < len(X):
                    wrong = rows[i : i + 64] @ w <= 0
                    first = wrong.argmax()
                    if wrong[first]:
                        w += rows[i + first]
                    i += first + 1 if wrong[first] else 64
        return weights


class _SmoothLoss(_LinearClassifier):
    """SciPy's L-BFGS. `loss` returns a value, and its derivative along each score."""

    def _solve(self, X, codes, n_scores):
        def objective(flat):
            rows = flat.reshape(n_scores, -1)
            coef = rows[:, :-1]
            value, slopes = self.loss(codes, X @ coef.T + rows[:, -1])
            gradient = np.column_stack([slopes.T @ X + coef, slopes.sum(axis=0)])
            return value + np.vdot(coef, coef) / 2, gradient.ravel()

        start = np.zeros(n_scores * (X.shape[1] + 1))
        found = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", tol=1e-7)
        return found.x.reshape(n_scores, -1)


class LinearSVC(_SmoothLoss):
    @staticmethod
    def loss(y, scores):
        signs = signs_of(y, scores.shape[1])
        slacks = np.maximum(1 - signs * scores, 0)
        return np.vdot(slacks, slacks), -2 * signs * slacks


class LogisticRegression(_SmoothLoss):
    @staticmethod
    def loss(y, scores):
        if scores.shape[1] == 1:
            return np.logaddexp(0, (1 - 2 * y) * scores[:, 0]).sum(), expit(scores) - y[:, None]
        logs, codes = log_softmax(scores, axis=1), np.eye(scores.shape[1])[y]
        return -np.vdot(logs, codes), np.exp(logs) - codes

    def predict_proba(self, X):
        scores = self.decision_function(X)
        return softmax(scores, axis=1) if scores.shape[1] > 1 else expit(scores * [-1, 1])
