"""Exact neighbours in many dimensions: building the index and querying it, timed together."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_matrix, issparse
from sklearn.metrics import pairwise_distances
from sklearn.preprocessing import normalize

from benchmarks import baselines, datasets
from benchmarks.harness import Case, Contestant, suite


class Search(NamedTuple):
    X: Any
    queries: Any
    k: int = 10
    metric: str = "euclidean"


def gaussian(n_rows: int, n_features: int, n_queries: int, dtype: str = "float32") -> Search:
    points = np.random.default_rng(0).standard_normal((n_rows + n_queries, n_features), dtype)
    return Search(points[:n_rows], points[n_rows:])


def real(name: str, dtype: str) -> Search:
    split = datasets.split(name, dtype)
    return Search(split.X_train, split.X_test)


def fashion(n_rows: int, n_queries: int) -> Search:
    split = datasets.fashion_mnist(n_rows, n_queries)
    return Search(split.X_train, split.X_test)


def changed(load: Callable[[], Search], change: Callable[[Any], Any]) -> Search:
    search = load()
    return search._replace(X=change(search.X), queries=change(search.queries))


def documents(n_rows: int, n_words: int, n_queries: int) -> Search:
    """Word counts of documents with 60 words each, drawn by Zipf's law."""
    frequencies = 1 / np.arange(1, n_words + 1)
    size = (n_rows + n_queries) * 60
    words = np.random.default_rng(0).choice(n_words, size, p=frequencies / frequencies.sum())
    counts = csr_matrix((np.ones(size), (np.arange(size) // 60, words)))
    return Search(counts[:n_rows], counts[n_rows:])


def with_outliers(X: Any) -> Any:
    return np.where(np.arange(len(X))[:, None] % 200 == 0, 1000 * X, X)


def in_far_clusters(X: Any) -> Any:
    return X + 1e4 * (np.arange(len(X))[:, None] % 2)


def mostly_copies(X: Any) -> Any:
    return X[np.arange(len(X)) % (len(X) // 100)]


def check(search: Search, indices: Any) -> None:
    """A sample of the queries must get rows at the true smallest distances."""
    X, queries, k, metric = search
    sample = np.linspace(0, queries.shape[0] - 1, 25).astype(int)
    # SciPy's sqeuclidean sums over differences; scikit-learn's euclidean does not.
    name = "sqeuclidean" if metric == "euclidean" and not issparse(X) else metric
    matrix = pairwise_distances(queries[sample].astype(float), X.astype(float), metric=name)
    found = np.asarray(indices)[sample]
    assert all(len(set(rows)) == k for rows in found)
    # Peers that work in float32 may swap rows that its rounding cannot tell apart.
    np.testing.assert_allclose(
        np.take_along_axis(matrix, found, 1), np.sort(matrix)[:, :k], rtol=1e-4, atol=1e-7
    )


def estimator(module: str, algorithm: str = "brute", fitted: bool = False) -> Contestant:
    def prepare(search: Search) -> Callable[[], Any]:
        model = import_module(f"{module}.neighbors").NearestNeighbors(
            n_neighbors=search.k, algorithm=algorithm, metric=search.metric, n_jobs=-1
        )
        if fitted:
            model.fit(search.X)
        return lambda: (model if fitted else model.fit(search.X)).kneighbors(search.queries)[1]

    return prepare


def faiss_flat(search: Search) -> Callable[[], Any]:
    """faiss takes only float32, and its one-call search needs no copy of the rows."""
    import faiss

    def call() -> Any:
        X, queries = (np.array(A, np.float32, copy=cosine or None) for A in search[:2])
        if cosine:
            faiss.normalize_L2(X)
        return faiss.knn(queries, X, search.k, metric)[1]

    cosine = search.metric == "cosine"
    metric = {
        "euclidean": faiss.METRIC_L2,
        "cosine": faiss.METRIC_INNER_PRODUCT,
        "manhattan": faiss.METRIC_L1,
        "chebyshev": faiss.METRIC_Linf,
    }[search.metric]
    return call


def faiss_binary(search: Search) -> Callable[[], Any]:
    import faiss

    def call() -> Any:
        # Its fastest kernels are for whole numbers of 64-bit words.
        packed = (np.packbits(A != 0, axis=1) for A in search[:2])
        X, queries = (np.pad(A, [(0, 0), (0, -A.shape[1] % word_bytes)]) for A in packed)
        index = faiss.IndexBinaryFlat(8 * X.shape[1])
        index.add(X)
        return index.search(queries, search.k)[1]

    word_bytes = 8 if search.X.shape[1] <= 128 else 32
    return call


def numpy_baseline(search: Search) -> Callable[[], Any]:
    """Binary Hamming data ranks as Euclidean data does."""
    X, queries, k, metric = search
    cosine = metric == "cosine"
    return lambda: baselines.nearest(normalize(X) if cosine else X, queries, k, not cosine)[1]


SKLEARN = {"scikit-learn": estimator("sklearn")}
DENSE_PEERS = {"intelex": estimator("sklearnex"), "faiss": faiss_flat, **SKLEARN}
BINARY_PEERS = {"faiss": faiss_binary}


def case(
    family: str,
    name: str,
    load: Callable[[], Search],
    peers: dict[str, Contestant] = DENSE_PEERS,
    plain: bool = True,
    **options: Any,
) -> Case:
    """With `plain` the NumPy baseline and the Numba back end compete too."""
    ours, baseline = estimator("nearplane", "auto"), numpy_baseline if plain else None
    return Case(
        family, name, lambda: load()._replace(**options), check, ours, peers, baseline, plain
    )


wide = partial(case, "16 to 784 dimensions")
sparse = partial(case, "sparse cosine", peers=SKLEARN, metric="cosine")
other = partial(case, "other scans", plain=False)
medium = partial(gaussian, 20_000, 64, 2000)
small = partial(gaussian, 10_000, 64, 1000)

test_speed = suite(
    [
        wide("fashion 60000 x 784", partial(fashion, 60_000, 4000)),
        wide("fashion 10000 x 784 cosine", partial(fashion, 10_000, 2000), metric="cosine"),
        wide("gaussian 80000 x 96", partial(gaussian, 80_000, 96, 4000)),
        wide(
            "gaussian 100000 x 128 cosine", partial(gaussian, 100_000, 128, 2000), metric="cosine"
        ),
        wide("gaussian 4000 x 32 float64, k 5", partial(gaussian, 4000, 32, 1000, "float64"), k=5),
        wide("gaussian 30000 x 300, k 50", partial(gaussian, 30_000, 300, 1500), k=50),
        wide("usps", partial(real, "usps", "float64")),
        wide("letter", partial(real, "letter", "float32")),
        wide("pendigits, k 1", partial(real, "pendigits", "float32"), k=1),
        wide("covertype, k 5", partial(real, "covertype", "float64"), k=5),
        wide("dna hamming", partial(real, "dna", "float32"), BINARY_PEERS, metric="hamming"),
        wide(
            "bits 50000 x 256 hamming",
            partial(changed, partial(gaussian, 50_000, 256, 2000), lambda X: (X > 0).astype("f4")),
            BINARY_PEERS,
            metric="hamming",
        ),
        sparse("reuters_r8", partial(real, "reuters_r8", "float64")),
        sparse("sms_spam", partial(real, "sms_spam", "float64")),
        sparse("zipf 20000 x 50000", partial(documents, 20_000, 50_000, 1000)),
        other("distinct", medium),
        other("99% copies", partial(changed, medium, mostly_copies)),
        other("outliers", partial(changed, medium, with_outliers)),
        other("far clusters float64", partial(changed, medium, in_far_clusters)),
        other("manhattan", small, metric="manhattan"),
        other("chebyshev", small, metric="chebyshev"),
        other("categories", partial(changed, small, np.rint), SKLEARN, metric="hamming"),
        other("sparse euclidean", partial(documents, 10_000, 50_000, 1000), SKLEARN),
        Case(
            "other scans",
            "one query, fit not timed",
            partial(gaussian, 50_000, 100, 1),
            check,
            estimator("nearplane", "auto", fitted=True),
            {"faiss": faiss_flat, "scikit-learn": estimator("sklearn", fitted=True)},
            numba=False,
        ),
    ]
)
