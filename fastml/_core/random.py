"""Seeds for the kernels, from a user's `random_state`."""

import numpy as np
from numpy.typing import NDArray

RandomState = int | np.random.RandomState | np.random.Generator | None

_ENTROPY_DRAWS = 3  # of 53 bits each


def draw_seeds(random_state: RandomState, count: int) -> NDArray[np.uint64]:
    """Return `count` independent seeds. A longer draw extends a shorter one.

    As in scikit-learn, a generator is advanced, and None stands for NumPy's global one.
    """
    if isinstance(random_state, int | np.integer):
        entropy = int(random_state)
    else:
        source = np.random if random_state is None else random_state
        entropy = int.from_bytes(source.random(_ENTROPY_DRAWS).tobytes())
    return np.asarray(np.random.SeedSequence(entropy).generate_state(count, np.uint64), np.uint64)
