"""What a fitted model makes of each column."""

from fastml.inspection._dependence import partial_dependence
from fastml.inspection._permutation import permutation_importance

__all__ = ["partial_dependence", "permutation_importance"]
