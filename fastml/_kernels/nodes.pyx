"""Python's view of a tree's layout: the constants of `nodes.pxd`, and a Node as a dtype."""

import numpy as np

# The first five fields are different readings of the same eight bytes.
NODE = np.dtype(
    {
        "names": ["payload", "number", "levels", "first", "second", "right", "test"],
        "formats": ["u8", "f8", "u8", "i4", "i4", "i4", "u4"],
        "offsets": [0, 0, 0, 0, 4, 8, 12],
    }
)
