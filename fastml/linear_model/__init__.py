"""Linear models, with standard errors, tests and intervals from the same fit."""

__all__: list[str] = []
