"""A transformer made from a plain function."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.composite import available_if
from fastml._core.errors import warn
from fastml._core.estimator import Traits, fitting
from fastml._core.interop import count_rows, take_rows
from fastml._core.output import frame_library, is_sparse, to_array, to_frame
from fastml._core.parameters import Boolean, Choice, Instance, Satisfies
from fastml._core.schema import Schema, outline
from fastml._core.transformer import Transformer
from fastml._core.values import Array, object_array

FUNCTION = Satisfies(callable, "a function") | Choice(None)
_CHECKED_ROWS = 100


class FunctionTransformer(Transformer):
    """Apply a function to the table. It learns nothing but the columns' names.

    Parameters
    ----------
    func, inverse_func : callable, optional
        Each takes a table and returns one. None changes nothing.
    validate : bool, default=False
        Whether the functions get a matrix of finite numbers, rather than X as it came.
    accept_sparse : bool, default=False
        Whether that matrix may be sparse.
    check_inverse : bool, default=True
        Whether `fit` warns if `inverse_func` does not undo `func` on a sample of the rows.
    feature_names_out : None, "one-to-one" or callable, default=None
        A callable takes this transformer and the input names, and returns the output names.
    kw_args, inv_kw_args : dict, optional
        Further arguments for the two functions.
    """

    _rules = {
        "func": FUNCTION,
        "inverse_func": FUNCTION,
        "validate": Boolean(),
        "accept_sparse": Boolean(),
        "check_inverse": Boolean(),
        "feature_names_out": Choice("one-to-one") | FUNCTION,
        "kw_args": Instance(dict) | Choice(None),
        "inv_kw_args": Instance(dict) | Choice(None),
    }
    _traits = Traits(missing=True, sparse=True, tables=False, reads_values=False)

    func: Callable[..., Any] | None
    inverse_func: Callable[..., Any] | None
    validate: bool
    accept_sparse: bool
    check_inverse: bool
    feature_names_out: Any
    kw_args: Mapping[str, Any] | None
    inv_kw_args: Mapping[str, Any] | None

    def __init__(
        self,
        func: Callable[..., Any] | None = None,
        inverse_func: Callable[..., Any] | None = None,
        *,
        validate: bool = False,
        accept_sparse: bool = False,
        check_inverse: bool = True,
        feature_names_out: Any = None,
        kw_args: Mapping[str, Any] | None = None,
        inv_kw_args: Mapping[str, Any] | None = None,
    ) -> None:
        self._keep_params(locals())

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Note the columns of X, and check the inverse."""
        self._adopt_schema(outline(X))
        X = self._validated(X)
        if self.check_inverse and self.func is not None and self.inverse_func is not None:
            check_inverse(self, X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and return the function's result."""
        return self.fit(X, y).transform(X)

    def transform(self, X: Any) -> Any:
        """Return the function's result, in the container chosen by `set_output`."""
        result = self._validated(X)
        if self.func is not None:
            result = self.func(result, **self.kw_args or {})
        library = self._output
        if library == "default" and self.feature_names_out is not None:
            library = frame_library(result) or library  # A frame must bear the promised names.
        if library == "default":
            return result
        if self.feature_names_out is None:
            names = object_array([column.name for column in outline(result).columns])
        else:
            names = self.get_feature_names_out()
        return to_frame(result, names, library, X if self._output != "default" else result)

    def inverse_transform(self, X: Any) -> Any:
        """Return the result of `inverse_func`."""
        X = self._validated(X)
        return X if self.inverse_func is None else self.inverse_func(X, **self.inv_kw_args or {})

    @available_if(lambda self: self.feature_names_out is not None)
    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return the names of the output columns, given those of the input if `fit` saw none."""
        return super().get_feature_names_out(input_features)

    def _names_out(self, names: list[str]) -> list[str]:
        rename = self.feature_names_out
        return list(rename(self, object_array(names))) if callable(rename) else names

    def _validated(self, X: Any) -> Any:
        if not self.validate:
            return X
        if is_sparse(X) and not self.accept_sparse:
            raise TypeError("X is sparse. Set accept_sparse=True, or pass X.toarray().")
        table = Schema(outline(X).n_columns, None, {}).read(X)
        table.require_finite(allow_missing=False)
        return to_array(table)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit, tags.no_validation = False, not self.validate
        tags.input_tags.sparse = not self.validate or self.accept_sparse
        tags.input_tags.allow_nan = not self.validate
        return tags


def check_inverse(transformer: Any, X: Any) -> None:
    """Warn unless a fitted transformer's inverse gives back a sample of the rows."""
    n_rows = count_rows(X)
    sample = take_rows(X, np.arange(0, n_rows, max(1, n_rows // _CHECKED_ROWS)))
    pair = map(to_array, (sample, transformer.inverse_transform(transformer.transform(sample))))
    given, returned = ((m.toarray() if is_sparse(m) else m).astype(float).ravel() for m in pair)
    rounding = 1e-7 * np.nanmax(np.abs(given), initial=0)
    if given.shape != returned.shape or not np.allclose(returned, given, 0, rounding, True):
        warn(
            "The transform and its inverse are not strictly inverse of each other. If that is "
            "intended, set check_inverse=False."
        )
