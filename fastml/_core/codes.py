"""Codes that stand for a column's levels, with NaN or -1 for a gap."""

import numpy as np

from fastml._core.values import Array
from fastml._kernels import factorize


def integer_codes(codes: Array) -> Array:
    """Turn a table's float codes into integers, with -1 for a gap."""
    return np.asarray(np.fmax(codes, -1), dtype=np.intp)


def look_up(values: Array, codes: Array, out: Array | None = None) -> Array:
    """Return each code's number in `values`, whose last is that of a gap."""
    out = np.empty(len(codes), values.dtype) if out is None else out
    word = f"u{values.itemsize}"
    factorize.look_up(codes, values.view(word), out.view(word))
    return out


def weigh(codes: Array, n_levels: int, weights: Array | None = None) -> Array:
    """Return the weight, or else the count, of each level's rows, and then that of the gaps."""
    totals = np.zeros(n_levels + 1)
    if weights is not None:
        weights = np.ascontiguousarray(weights, np.float64)
    factorize.add_weights(codes, weights, totals)
    return totals.astype(np.intp) if weights is None else totals
