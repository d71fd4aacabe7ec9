"""Forward, backward and mixed stepwise selection."""

from typing import Any, Literal, NamedTuple

import numpy as np

from fastml._core.parameters import Choice, Real
from fastml._core.threads import Job
from fastml._core.values import Array
from fastml.feature_selection._criteria import (
    CRITERIA,
    TIE,
    Criterion,
    SubsetSelector,
    add_every_term,
)
from fastml.linear_model._submodel import Submodel

# A column that leaves less than this share of the RSS leaves only the rounding of that difference.
_CANCELLED = 1e-13


class Step(NamedTuple):
    """One change to the model, with the criterion after it, or the p-value that decided it."""

    action: Literal["add", "remove"]
    feature: str
    score: float


class _Move(NamedTuple):
    adds: bool
    term: int
    rss: float
    score: float  # the lower, the better
    p_value: float


class StepwiseSelector(SubsetSelector):
    """Add or remove one column at a time, for as long as that improves a least-squares fit.

    The rows are read once. Every step then updates one factorisation of the columns.

    Parameters
    ----------
    direction : {"forward", "backward", "both"}, default="both"
        "forward" starts from the intercept alone and "backward" from all columns. "both" goes
        forward, but first removes any column that has stopped earning its place.
    criterion : {"bic", "aic", "cp", "adj_r2", "p_value"}, default="bic"
    p_enter, p_remove : float, default=0.05 and 0.10
        Under "p_value", a column enters if its partial F test is below `p_enter`, and leaves if
        it is above `p_remove`.
    n_features_to_select : int, optional
        Go on to exactly this many columns, where the criterion would stop at some other number.
    categorical_features : list of str, int or bool, optional
        Numeric columns to take as categories.
    n_jobs : int or None, default=None

    Attributes
    ----------
    support_ : ndarray of bool, of shape (n_columns,)
    steps_ : list of (action, feature, score)
        Each change, with the criterion after it, or the p-value that decided it.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(200, 5))
    >>> y = X[:, 1] - 2 * X[:, 3] + np.random.default_rng(1).normal(size=200)
    >>> StepwiseSelector().fit(X, y).get_feature_names_out().tolist()
    ['x1', 'x3']
    """

    _rules = {
        **SubsetSelector._rules,
        "direction": Choice("forward", "backward", "both"),
        "criterion": CRITERIA | Choice("p_value"),
        "p_enter": Real(0, 1),
        "p_remove": Real(0, 1),
    }

    def __init__(
        self,
        direction: str = "both",
        criterion: str = "bic",
        *,
        p_enter: float = 0.05,
        p_remove: float = 0.10,
        n_features_to_select: int | None = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.direction = direction
        self.criterion = criterion
        self.p_enter = p_enter
        self.p_remove = p_remove
        self.n_features_to_select = n_features_to_select
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    def _check_params(self) -> None:
        super()._check_params()
        if (self.direction, self.criterion) == ("both", "p_value") and self.p_enter > self.p_remove:
            raise ValueError(
                f"p_enter must be at most p_remove, or a column could enter only to leave; got "
                f"{self.p_enter} and {self.p_remove}."
            )

    def _search(self, model: Submodel, n: float) -> Array:
        criterion = Criterion(self.criterion, model, n)
        if self.direction == "backward":
            add_every_term(model, n, "direction='backward'")
        self.steps_: list[Step] = []
        # Every subset so far, with its size and RSS. None comes twice, so the search ends.
        seen: dict[bytes, tuple[int, float]] = {}
        with Job(1, cost=0, label="Selecting", in_caller=True) as job:
            while model.members.tobytes() not in seen:
                seen[model.members.tobytes()] = int(model.members.sum()), model.rss
                if (move := self._next_move(model, criterion, seen)) is None:
                    break
                (model.add if move.adds else model.remove)([move.term])
                by_p = self.criterion == "p_value"
                score = move.p_value if by_p else criterion.value(model.rss, model.rank)
                name = self.schema_.columns[move.term].name
                self.steps_.append(Step("add" if move.adds else "remove", name, score))
                job.raise_if_stopped()
                job.advance()
        return model.members

    def _next_move(
        self, model: Submodel, criterion: Criterion, seen: dict[bytes, tuple[int, float]]
    ) -> _Move | None:
        size, wanted = int(model.members.sum()), self.n_features_to_select
        now = criterion.score(model.rss, model.rank)
        by_p = self.criterion == "p_value"
        if self.direction != "forward" and size:
            move = self._best_move(model, criterion, adds=False)
            if wanted is None:
                taken = move.p_value > self.p_remove if by_p else move.score * TIE <= now
            elif self.direction == "backward":
                taken = size > wanted
            else:  # only to beat every earlier subset of that size
                record = min(rss for count, rss in seen.values() if count == size - 1)
                taken = max(move.rss, criterion.least_rss) < record * TIE
            if taken:
                return move
        if self.direction != "backward" and size < (wanted or len(model.members)):
            move = self._best_move(model, criterion, adds=True)
            if wanted or (move.p_value < self.p_enter if by_p else move.score < now * TIE):
                return move
        return None

    def _best_move(self, model: Submodel, criterion: Criterion, adds: bool) -> _Move:
        """Of moves that tie, return the one that favours the earliest column."""
        from scipy.special import fdtrc

        terms = np.flatnonzero(~model.members) if adds else np.flatnonzero(model.members)[::-1]
        squares, df = model.gains(terms) if adds else model.losses(terms)
        sign = 1 if adds else -1
        rss = np.maximum(model.rss - sign * squares, _CANCELLED * model.rss)
        ranks = model.rank + sign * df
        # Where places are counted, an aliased column takes one too: it enters last, leaves first.
        charged = np.maximum(df, self.n_features_to_select is not None)
        scores = criterion.score(rss, np.maximum(model.rank + sign * charged, 0))
        p_values = np.ones(len(terms))
        if self.criterion == "p_value":
            rest = np.maximum(np.minimum(rss, model.rss), criterion.least_rss)
            df_resid = criterion.n - 1 - np.maximum(ranks, model.rank)
            ratios = squares / np.maximum(df, 1) / rest * df_resid
            tested = (df > 0) & (df_resid > 0)
            p_values[tested] = fdtrc(df, df_resid, ratios)[tested]
            # Among p-values too small to tell apart, the score decides.
            order = sign * p_values
            scores = np.where(order <= order.min() + 1e-9 * abs(order.min()), scores, np.inf)
        best = int(np.argmax(scores * TIE <= scores.min()))
        return _Move(adds, terms[best], rss[best], scores[best], float(p_values[best]))
