from itertools import combinations

import numpy as np
import pytest

from fastml._kernels.best_subset import SubsetSearch
from fastml.feature_selection._best_subset import find_independence

GO = np.zeros(1, np.int32)


def problem(seed, widths, n_rows=40, kind="correlated"):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, sum(widths)))
    X = X if kind == "independent" else X.cumsum(axis=1)
    if kind == "aliased":
        X[:, -1], X[:, 2] = X[:, 0] - X[:, 3], X[:, 1]
    A = np.column_stack([X, X @ rng.normal(size=X.shape[1]) / 8 + rng.normal(size=n_rows)])
    return np.linalg.qr(A / np.linalg.norm(A, axis=0), "r"), np.cumsum([0, *widths])


def score_of(subset, root, starts, factors, offsets):
    columns = [j for term in subset for j in range(starts[term], starts[term + 1])]
    coef, _, rank, _ = np.linalg.lstsq(root[:, columns], root[:, -1], rcond=1e-11)
    return np.square(root[:, -1] - root[:, columns] @ coef).sum() * factors[rank] + offsets[rank]


def terms_of(bits):
    return [term for term in range(64) if bits >> term & 1]


@pytest.mark.parametrize("widths", [[1] * 4, [1] * 9, [2, 1, 5, 1, 1, 3, 4, 1]], ids=str)
@pytest.mark.parametrize("kind", ["independent", "correlated", "aliased"])
@pytest.mark.parametrize("seed", range(3))
def test_no_subset_scores_better(widths, kind, seed):
    root, starts = problem(seed, widths, kind=kind)
    independence = find_independence(root, starts)
    ranks, m = np.arange(len(root) + 1.0), len(widths)
    for factors, offsets in [(np.exp(ranks / 20), 0 * ranks), (1 + 0 * ranks, ranks / 200)]:
        scores = {
            subset: score_of(subset, root, starts, factors, offsets)
            for size in range(m + 1)
            for subset in combinations(range(m), size)
        }
        for fewest, most in [(0, m), *((size, size) for size in range(1, m + 1))]:
            search = SubsetSearch(root, starts, factors, offsets, fewest, most, 1e-12, independence)
            bits, ended = search.run(10**6, GO)
            best = min(score for subset, score in scores.items() if fewest <= len(subset) <= most)
            assert ended
            assert fewest <= bits.bit_count() <= most
            assert scores[tuple(terms_of(bits))] == pytest.approx(best, rel=1e-9)


def test_the_last_of_64_terms_can_be_chosen():
    root = np.eye(65)
    root[:, -1] = 0.01
    root[[5, 63], -1] = 0.7
    search = SubsetSearch(root, np.arange(65), np.ones(66), np.arange(66) / 100, 0, 64, 1e-12, 1)
    assert terms_of(search.run(10**4, GO)[0]) == [5, 63]


def test_the_search_ends_at_its_budget_and_at_the_stop_flag():
    root, starts = problem(0, [1] * 30)
    search = SubsetSearch(root, starts, np.ones(32), np.zeros(32), 8, 8, 1e-12, 0)
    bits, ended = search.run(3, GO)
    assert (bits.bit_count(), ended) == (8, False)
    assert search.run(10**9, np.ones(1, np.int32))[0] == 0
