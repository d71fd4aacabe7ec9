"""The ways to code a factor of n levels in n - 1 columns, where another term spans the rest.

Each column stands for one level, and one level is omitted.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastml._core.values import Array
from fastml.inference._bases import poly

TREATMENT = "Treatment"
_DEGREES = {1: ".Linear", 2: ".Quadratic", 3: ".Cubic"}


class Contrast(NamedTuple):
    """`column(codes, k)` has a value for each of the codes 0 to n - 1. `mark` goes in its name."""

    omits_last: bool
    mark: str
    column: Callable[[Array, int], Any]

    def label(self, level: Any, code: int) -> str:
        return f"[{self.mark}.{level}]" if self.mark else _DEGREES.get(code, f"^{code}")


CONTRASTS = {
    TREATMENT: Contrast(False, "T", np.equal),
    "Sum": Contrast(True, "S", lambda codes, k: 1.0 * (codes == k) - (codes == codes[-1])),
    "Helmert": Contrast(False, "H", lambda codes, k: k * (codes == k) - (codes < k)),
    "Diff": Contrast(True, "D", lambda codes, k: (k + 1) / len(codes) - (codes <= k)),
    "Poly": Contrast(False, "", lambda codes, k: poly(1.0 * codes, k).apply(codes)[-1]),
}
