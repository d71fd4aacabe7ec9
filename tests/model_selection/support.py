"""Small problems for the tests of model selection."""

import numpy as np
import pandas as pd

rng = np.random.default_rng(0)
X = rng.integers(0, 6, (120, 3)).astype(float)
TARGETS = X[:, 0] - X[:, 1] + rng.normal(size=120)
LABELS = np.array(["low", "middle", "high"])[np.digitize(TARGETS, [-1, 1])]
WEIGHTS = rng.integers(0, 4, 120).astype(float)
FRAME = pd.DataFrame({"a": X[:, 0], "b": np.array(list("uvwxyz"))[X[:, 1].astype(int)]})
