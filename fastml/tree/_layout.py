"""NumPy's view of the node layout that `fastml/_kernels/nodes.pxd` describes."""

import numpy as np

# The first five fields are different readings of the same eight bytes.
NODE = np.dtype(
    {
        "names": ["payload", "number", "levels", "first", "second", "right", "test"],
        "formats": ["u8", "f8", "u8", "i4", "i4", "i4", "u4"],
        "offsets": [0, 0, 0, 0, 4, 8, 12],
    }
)

GAPS_LEFT = 1
THRESHOLD, SUBSET, REORDERED = 0, 2, 4
KIND_MASK = 6
COLUMN_SHIFT = 3
