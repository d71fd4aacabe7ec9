"""Regression on a transformed target."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastml._core.estimator import Regressor, Traits, clone, fitting
from fastml._core.interop import count_rows
from fastml._core.parameters import Boolean, Choice, Satisfies
from fastml._core.rows import Rows
from fastml._core.schema import outline, require_cells
from fastml._core.steps import fit_transform_step, is_transformer
from fastml._core.weights import read_weights
from fastml.linear_model import LinearRegression
from fastml.linear_model._base import is_2d, mean_r2, read_target_columns
from fastml.preprocessing._function import FUNCTION, FunctionTransformer, check_inverse


def _is_invertible(value: Any) -> bool:
    return is_transformer(value) and hasattr(value, "inverse_transform")


class TransformedTargetRegressor(Regressor):
    """Fit a regressor to a transformed target, and transform its predictions back.

    Parameters
    ----------
    regressor : regressor, optional
        By default, `LinearRegression()`.
    transformer : transformer, optional
        It gets a column for each target, and needs an `inverse_transform`.
    func, inverse_func : callable, optional
        A function and its inverse, in place of `transformer`.
    check_inverse : bool, default=True
        Whether `fit` warns if the inverse does not give back a sample of the targets.

    Attributes
    ----------
    regressor_, transformer_
        The fitted clones.
    """

    _rules = {
        "regressor": Satisfies(lambda value: hasattr(value, "predict"), "a regressor")
        | Choice(None),
        "transformer": Satisfies(_is_invertible, "a transformer with an inverse") | Choice(None),
        "func": FUNCTION,
        "inverse_func": FUNCTION,
        "check_inverse": Boolean(),
    }
    _traits = Traits(missing=True, sparse=True)

    def __init__(
        self,
        regressor: Any = None,
        *,
        transformer: Any = None,
        func: Callable[..., Any] | None = None,
        inverse_func: Callable[..., Any] | None = None,
        check_inverse: bool = True,
    ) -> None:
        self.regressor, self.transformer, self.check_inverse = regressor, transformer, check_inverse
        self.func, self.inverse_func = func, inverse_func

    @fitting
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **fit_params: Any,
    ) -> Self:
        """Fit the transformer to y, and then the regressor, which gets the `fit_params`."""
        self._adopt_schema(outline(X))
        require_cells(n_rows := count_rows(X), self.n_features_in_)
        columns = read_target_columns(y, n_rows).copy()  # a function may work in place
        weights = read_weights(sample_weight, n_rows)
        if weights is not None:  # an absent row's target need not be in the function's domain
            columns[weights == 0] = columns[weights.argmax()]
        self.transformer_, self._is_flat = self._new_transformer(), not is_2d(y)
        rows = Rows(columns.copy(), weights=weights)
        targets = np.asarray(fit_transform_step(self.transformer_, rows, False)).reshape(n_rows, -1)
        if not (is_finite := np.isfinite(targets).all(axis=1)).all():
            row = is_finite.argmin()
            raise ValueError(
                f"The transform of y is {targets[row].squeeze()} in row {row}, where y is "
                f"{columns[row].squeeze()}."
            )
        if self.check_inverse:
            check_inverse(self.transformer_, columns)
        rows = Rows(X, self._shaped(targets), weights, groups, fit_params)
        self.regressor_ = rows.fit(clone(self._parts()[0]))
        return self

    def predict(self, X: Any, **predict_params: Any) -> NDArray[np.float64]:
        """Return the regressor's predictions, in the units and the shape of y."""
        self._check_fitted()
        predicted = np.column_stack([self.regressor_.predict(X, **predict_params)])
        return self._shaped(np.column_stack([self.transformer_.inverse_transform(predicted)]))

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R^2 in the units of y, averaged over the targets."""
        return mean_r2(self.predict(X), y, sample_weight)

    def _shaped(self, columns: NDArray[np.float64]) -> NDArray[np.float64]:
        return columns[:, 0] if self._is_flat and columns.shape[1] == 1 else columns

    def _parts(self) -> list[Any]:
        """Leave out the transformer, which never sees X."""
        return [LinearRegression() if self.regressor is None else self.regressor]

    def _new_transformer(self) -> Any:
        n_functions = (self.func is not None) + (self.inverse_func is not None)
        if n_functions == 1 or (n_functions and self.transformer is not None):
            raise ValueError("Give either transformer, or both func and inverse_func.")
        if self.transformer is not None:
            return clone(self.transformer)
        functions = FunctionTransformer(self.func, self.inverse_func, check_inverse=False)
        return functions.set_output(transform="default")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if hasattr(regressor := self._parts()[0], "__sklearn_tags__"):
            inner = regressor.__sklearn_tags__()
            tags.input_tags = inner.input_tags
            tags.target_tags.multi_output = inner.target_tags.multi_output
        tags.regressor_tags.poor_score = True  # the transform may not suit the data
        return tags
