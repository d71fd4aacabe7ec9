"""The transformer protocol: names out, output containers, and tables passed from step to step."""

from collections.abc import Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastml._core import sklearn_glue
from fastml._core.column import Column
from fastml._core.estimator import Estimator, fitting
from fastml._core.output import in_sparse_style, is_sparse, to_array, to_frame
from fastml._core.parameters import Choice
from fastml._core.reshape import as_table, new_table, with_unseen_as_levels
from fastml._core.schema import unseen_reported
from fastml._core.table import Table
from fastml._core.values import Array, object_array, quote
from fastml._core.weights import Weights, read_weights

Output = Literal["default", "pandas", "polars"]
_OUTPUTS = Choice("default", "pandas", "polars")


class Transformer(Estimator):
    """An estimator that turns a table into another."""

    # scikit-learn's tools read the choice of `set_output` under this name.
    _sklearn_output_config: Mapping[str, Output] = MappingProxyType({})
    _kept_dtypes: tuple[str, ...] = ("float64",)

    def set_output(self, *, transform: Output | None = None) -> Self:
        """Choose what `transform` returns: "default" arrays, or "pandas" or "polars" frames."""
        (_OUTPUTS | Choice(None)).check("The 'transform' argument of set_output", transform)
        if transform is not None:
            self._sklearn_output_config = {"transform": transform}
        return self

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return the names of the output columns, given those of the input if `fit` saw none."""
        return object_array(self._names_out(input_names(self, input_features)))

    def _names_out(self, names: list[str]) -> list[str]:
        """Return the names of the output columns, given those of the input."""
        return names

    @cached_property
    def _labels_out(self) -> list[str] | None:
        """The labels of an output table, which has none if the input had none."""
        return None if self.schema_.names is None else self.get_feature_names_out().tolist()

    @property
    def _output(self) -> Output:
        output: Output = self._sklearn_output_config.get("transform") or sklearn_glue.setting(
            "transform_output", "default"
        )
        return output

    def _present(self, values: Any, X: Any) -> Any:
        """Return output in the container that the caller has chosen."""
        if self._output != "default":
            return to_frame(values, self.get_feature_names_out(), self._output, X)
        matrix = to_array(values)
        return in_sparse_style(matrix, X) if is_sparse(matrix) else matrix

    def __sklearn_clone__(self) -> Self:
        twin = super().__sklearn_clone__()
        if self._sklearn_output_config:  # Not by `set_output`, which would overrule the parts' own.
            twin._sklearn_output_config = dict(self._sklearn_output_config)
        return twin

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags = sklearn_glue.transformer_tags(list(self._kept_dtypes))
        return tags


class TableTransformer(Transformer):
    """A transformer that works on the encoded table. A subclass has `_learn` and `_apply`."""

    _reads_tables = True

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from the rows of X.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_columns)
            It may hold text, categories and dates.
        y : ignored
        sample_weight : array-like of shape (n_rows,), optional
            A row of weight 0 is absent, and an integer weight repeats a row.
        """
        return self._fit(self._read_training(X), sample_weight, X)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Any:
        """Fit, and transform the same rows, which are read only once."""
        return self._fit_transform(X, y, sample_weight, None, False)

    def transform(self, X: Any) -> Any:
        """Return the transformed rows, in the container chosen by `set_output`."""
        return self._transform(X, False)

    def _learn(self, table: Table, weights: Weights | None, X: Any) -> None:
        """Set the fitted attributes. `table` is the caller's `X`, encoded."""
        raise NotImplementedError

    def _apply(self, table: Table, dtype: DTypeLike) -> tuple[Any, dict[int, Column]]:
        """Return a new matrix, and by position those of its columns that are not plain numbers.

        The table has the columns of `schema_`, with any unseen categories as further levels.
        """
        raise NotImplementedError

    @property
    def _expects_numbers(self) -> bool:
        """Whether a caller means the columns to be treated as numbers, where they can be."""
        return False

    def _read_training(self, X: Any) -> Table:
        return as_table(X)

    def _output_dtype(self, X: Any) -> DTypeLike:
        dtypes = getattr(X, "dtypes", None)
        if dtypes is None:
            return np.float32 if getattr(X, "dtype", None) == np.float32 else np.float64
        return np.float32 if all(str(d).lower() == "float32" for d in dtypes) else np.float64

    @fitting
    def _fit(self, table: Table, sample_weight: Any, X: Any) -> Self:
        self._adopt_schema(table.schema)
        self._refuse_sparse(X)
        self._learn(table, read_weights(sample_weight, table.n_rows), X)
        return self

    def _fit_transform(self, X: Any, y: Any, sample_weight: Any, groups: Any, encoded: bool) -> Any:
        table = self._read_training(X)
        self._fit(table, sample_weight, X)
        return self._transform(X, encoded, table)

    def _transform(self, X: Any, encoded: bool, table: Table | None = None) -> Any:
        """Transform X, or `table` if that encodes it. If `encoded`, the result may be a table."""
        table = self._read_table(X if table is None else table)
        if self._expects_numbers and not encoded:
            # A foreign model would parse numbers in text, unaware that this step passed them over.
            self.schema_.refuse_doubtful_text()
        encoded = encoded and self._output == "default"
        matrix, special = self._apply(table, np.float64 if encoded else self._output_dtype(X))
        if not (encoded or special):
            return self._present(matrix, X)
        if is_sparse(matrix):
            matrix.eliminate_zeros()
        result = new_table(matrix, table.n_rows, self._labels_out, special)
        return result if encoded else self._present(result, X)

    def _read_table(self, X: Any) -> Table:
        self._check_fitted()
        self._refuse_sparse(X)
        with unseen_reported():
            return with_unseen_as_levels(self.schema_.read(X))

    def _refuse_sparse(self, X: Any) -> None:
        if not self._traits.sparse and is_sparse(X.data if isinstance(X, Table) else X):
            raise TypeError(
                f"{type(self).__name__} needs dense data, but X is sparse. Pass X.toarray()."
            )

    def _require_one_a_column(self, *names: str) -> None:
        """Refuse loaded attributes, unless they are None or have a value for each input column."""
        for name in names:
            values = getattr(self, name)
            if values is not None and (
                values.shape != (self.n_features_in_,) or values.dtype.kind not in "fO"
            ):
                raise self._damaged(f"see {name}")


def input_names(estimator: Estimator, input_features: ArrayLike | None) -> list[str]:
    """Return the names of the input columns: those given, which must agree with the fit."""
    estimator._check_fitted()
    known = estimator.schema_.names
    if input_features is None:
        default = (f"x{index}" for index in range(estimator.n_features_in_))
        names = list(default if known is None else known)
    else:
        names = list(map(str, np.asarray(input_features, dtype=object)))
    if known is not None and names != known.tolist():
        raise ValueError(f"input_features is not equal to feature_names_in_: {quote(known)}.")
    if len(names) != estimator.n_features_in_:
        raise ValueError(
            "input_features should have length equal to number of features "
            f"({estimator.n_features_in_}), got {len(names)}."
        )
    return names
