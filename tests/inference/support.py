import numpy as np
import pandas as pd


def study(n=300, seed=0):
    """Numbers x, z and w, factors g, h and k, a boolean, a response y and a label."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "x": rng.uniform(1, 5, n),
            "z": rng.normal(size=n),
            "w": rng.uniform(0.5, 2, n),
            "g": rng.choice(list("abc"), n),
            "h": rng.choice(list("pq"), n),
            "k": rng.integers(1, 4, n),
            "flag": rng.random(n) < 0.4,
        }
    )
    frame["z"] += frame.x / 2
    signal = frame.x / 2 - frame.z / 3 + (frame.g == "b") * frame.x / 4
    frame["y"] = 6 + signal + rng.normal(size=n)
    frame["won"] = (signal + rng.logistic(size=n) > 1).astype(int)
    return frame
