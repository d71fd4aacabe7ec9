"""A table whose partitions are as unlike each other as they can be."""

from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

# The second partition and the last are empty, and the fourth has one row.
EDGES = [0, 150, 150, 400, 401, 520, 600, 600]


def uneven_table():
    """Return X, labels, numbers and weights. One partition has no weight at all."""
    rng = np.random.default_rng(0)
    n = EDGES[-1]
    X = pd.DataFrame({"a": np.sort(rng.normal(size=n)), "far": 1e6 + rng.normal(size=n)})
    X["colour"] = rng.choice(["red", "green", None], n)
    X.loc[530:560, "colour"] = "amber"
    X.loc[:149, "colour"] = None
    sizes = np.where(X.a > 0.5, "large", np.where(X.a > -0.3, "medium", "small"))
    X["size"] = pd.Categorical(sizes, ["tiny", "small", "medium", "large"], ordered=True)
    X["flag"] = rng.random(n) < 0.4
    X["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(99, size=n), "D")
    numbers = X.a + X.flag - 2.0 * (X.colour == "amber") + 2 * rng.normal(size=n)
    labels = pd.Series(np.where(numbers > 0, "yes", "no"))
    labels[170:230:2] = "maybe"
    weights = pd.Series(rng.integers(0, 4, n))
    weights[400] = 0
    return X, labels, numbers, weights


def scattered(values, edges=EDGES):
    """Return a frame, series or array as a Dask collection that is cut at the edges."""
    spans = list(pairwise(edges))
    if not isinstance(values, pd.DataFrame | pd.Series):
        chunks = (tuple(np.diff(edges).tolist()), *values.shape[1:])
        return da.from_array(values, chunks, asarray=False)
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_map(lambda span: values.iloc[slice(*span)], spans, meta=values.iloc[:0])
