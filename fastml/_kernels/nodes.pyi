import numpy as np

NODE: np.dtype[np.void]
GAPS_LEFT: int
THRESHOLD: int
SUBSET: int
REORDERED: int
MULTIWAY: int
OBLIQUE: int
KIND_MASK: int
COLUMN_SHIFT: int
UNMET: int
