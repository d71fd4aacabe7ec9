"""Forks and users' threads, for the kernels that no default fit or prediction on an array runs."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse

from fastml import metrics
from fastml.ensemble import RandomForestRegressor
from fastml.imbalance import SMOTE
from fastml.linear_model import LogisticRegression
from fastml.model_selection import cross_val_predict, train_test_split
from fastml.naive_bayes import MultinomialNB
from fastml.neighbors import NearestNeighbors
from fastml.preprocessing import OrdinalEncoder
from fastml.svm import LinearSVC
from fastml.tree import DecisionTreeClassifier

from .support import HANG_SECONDS, assert_passes_in_fork, fingerprint

X = np.random.default_rng(0).random((3000, 12))
y = (X[:, 0] + X[:, 1] * X[:, 2] > 0.9).astype(int)
THREE_CLASSES = y + (X[:, 3] > 0.5)
TEXTS = sparse.random_array((300, 5000), density=0.01, format="csr", rng=0)
WORDS = X[:, :2].round(2).astype(str).astype(object)


def on_rows(method, *arguments):
    return lambda: method(X, *arguments)


def search(**settings):
    return on_rows(NearestNeighbors(**settings).fit(X).kneighbors)


def tree(**settings):
    return DecisionTreeClassifier(random_state=0, **settings)


# Each prepares a call. What it fits meanwhile is shared by the threads, and inherited by the fork.
CALLS = {
    "curves": lambda: lambda: metrics.roc_curve(y, X[:, 0]),
    "counts": lambda: lambda: metrics.confusion_matrix(y, X[:, 0].round().astype(int)),
    "distances": lambda: on_rows(metrics.pairwise_distances, X[:200]),
    "folds": lambda: lambda: cross_val_predict(tree(), X, y),
    "shuffles": lambda: lambda: train_test_split(X, y, stratify=y, random_state=0),
    "KD-tree": lambda: search(algorithm="kd_tree"),
    "screen": lambda: search(algorithm="brute"),
    "scan": lambda: search(algorithm="brute", p=1),
    "lasso": lambda: lambda: LogisticRegression(l1_ratio=1).fit(X, y),
    "small hinges": lambda: lambda: LinearSVC(loss="hinge").fit(X, THREE_CLASSES),
    "ascent": lambda: lambda: LinearSVC().fit(TEXTS, THREE_CLASSES[:300]),
    "loading": lambda: lambda: pickle.loads(pickle.dumps(tree().fit(X, y))),
    "pruning": lambda: lambda: tree(pruning="post").fit(X, y),
    "quantiles": lambda: on_rows(
        RandomForestRegressor(5, quantiles=True).fit(X, X[:, 0]).predict_quantiles, [0.1, 0.9]
    ),
    "SMOTE": lambda: lambda: SMOTE(random_state=0).fit_resample(X, y),
    "sparse": lambda: lambda: MultinomialNB().fit(sparse.csr_array(X), y),
    "text": lambda: lambda: OrdinalEncoder().fit_transform(WORDS),
}


@pytest.mark.parametrize("case", CALLS)
def test_a_forked_child_and_many_threads_get_the_same_bits(case, monkeypatch):
    monkeypatch.setenv("FASTML_NUM_THREADS", "2")
    call = CALLS[case]()
    expected = fingerprint(call())

    def from_many_threads(then=lambda: None):
        with ThreadPoolExecutor(8) as users:
            for found in users.map(lambda _: call(), range(8), timeout=HANG_SECONDS):
                assert fingerprint(found) == expected
            then()

    # The threads still live at the fork. One that was ending could hold a sanitizer's lock.
    from_many_threads(then=lambda: assert_passes_in_fork(from_many_threads))
