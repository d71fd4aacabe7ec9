"""What linear and quadratic discriminant analysis share."""

import numpy as np

from fastml._core.batches import Widening
from fastml._core.design import Design
from fastml._core.estimator import Traits
from fastml._core.generative import PRIORS, Generative, Statistics, log
from fastml._core.indicators import Indicators
from fastml._core.moments import Moments
from fastml._core.parameters import Boolean, Choice, Real
from fastml._core.table import Table
from fastml._core.values import Floats

_PARAMETERS = """shrinkage : float in [0, 1], "auto" or None, default=None
    How far to pull the covariance towards a multiple of the identity. "auto" instead shrinks
    each class's correlations towards 0, as far as Ledoit and Wolf's rule says.
priors : array-like of shape (n_classes,), optional
    The probability of each class. By default, its share of the weight.
store_covariance : bool, default=False
    A hint: `covariance_` is always there, and is computed when first read.
tol : float, default=1e-4
    A covariance counts as singular if the other columns leave less than this share of some
    column's standard deviation. Each column then gets `tol` times its overall standard
    deviation as noise of its own.
covariance_estimator : None
    Other estimators of covariance are not supported.
categorical_features : list of names, positions or booleans, optional
    Columns to treat as categories, besides text, categorical and boolean ones.
n_jobs : int, optional
    The most threads to use. By default, every core."""


class Discriminant(Generative[Statistics]):
    _rules = {
        **Generative._rules,
        "shrinkage": Real(0, 1) | Choice("auto", None),
        "priors": PRIORS,
        "store_covariance": Boolean(),
        "tol": Real(0),
        "covariance_estimator": Choice(None),
    }
    _shared_parameters = _PARAMETERS
    _traits = Traits(sparse=True)

    shrinkage: float | str | None
    tol: float

    indicators_: Indicators
    priors_: Floats
    means_: Floats
    # A training row. Rows are taken relative to it, so that a large shift costs no digits.
    _centre: Floats

    def _prepare(self, table: Table, weights: Floats | None) -> None:
        self.indicators_ = table.indicators(weights, drop_first=True)

    def _design(self, table: Table) -> Design:
        return Design(table, self.indicators_, self.n_jobs)

    def _widen_moments(self, moments: Moments, batch: Table, weights: Floats | None) -> Moments:
        widening = Widening(self.indicators_, moments.weight.sum(), batch, weights)
        self.indicators_, restate = widening.indicators, widening.restate
        return moments._replace(
            origin=restate(moments.origin, np.sign(moments.weight)),
            offset=restate(moments.offset),
            products=restate(restate(moments.products).swapaxes(-1, -2)),
        )

    def _check_mergeable(self) -> None:
        if self.shrinkage == "auto":
            raise ValueError(
                "shrinkage='auto' needs all of the rows at once. Give it a number, or call the "
                "model's own fit."
            )

    def _describe_classes(self, moments: Moments) -> tuple[Floats, Floats]:
        """Set the priors and means. Return the means less `_centre`, and the log-priors."""
        self.priors_ = self._priors("priors", moments.weight)
        self.means_ = moments.mean / self._column_units
        self._centre = moments.origin[moments.weight.argmax()].copy()
        present = moments.weight > 0
        means = ((moments.origin - self._centre) + moments.offset) * present[:, None]
        return means, log(self.priors_ * present)

    @property
    def _column_units(self) -> Floats:
        sources = self.indicators_.sources
        return np.ones(len(sources)) if self._units is None else self._units[sources]

    @property
    def _fixed_shrinkage(self) -> float:
        return 0.0 if self.shrinkage is None or isinstance(self.shrinkage, str) else self.shrinkage

    def _check_state(self) -> None:
        super()._check_state()
        self._require_shapes((self._centre, (self._require_indicators(self.indicators_),)))
