"""Voting and averaging."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.composite import available_if
from fastml._core.estimator import Classifier, Regressor
from fastml._core.members import class_scores, predict_positions
from fastml._core.parameters import ARRAY, Boolean, Choice
from fastml._core.rows import Rows
from fastml._core.values import Array, Floats
from fastml._kernels.votes import add_votes, first_best
from fastml.ensemble._committee import Committee, Members


class Voting(Committee):
    """A committee whose members' outputs are added up by weight."""

    _rules = {**Committee._rules, "weights": ARRAY | Choice(None)}

    weights: Any

    def _fit(self, rows: Rows) -> None:
        self._member_weights()
        self._fit_members(self._learn_rows(rows, list(self._kept.values())))

    def _member_weights(self) -> list[float]:
        """Return the kept members' weights. They are read anew, so they can change after `fit`."""
        if self.weights is None:
            return [1.0] * len(self._kept)
        weights = np.asarray(self.weights)
        if weights.shape != (len(self.estimators),) or weights.dtype.kind not in "fiub":
            raise ValueError(
                f"weights must have a number for each of the {len(self.estimators)} estimators, "
                f"dropped ones included; got {self.weights!r}."
            )
        given, names = zip(self.estimators, weights.tolist(), strict=True), self._kept
        kept = [float(weight) for (name, _), weight in given if name in names]
        if not (min(kept) >= 0 and 0 < sum(kept) < np.inf):
            raise ValueError(
                f"weights must be finite, not negative and not all 0; got {self.weights!r}."
            )
        return kept

    def _ask(self, X: Any, question: Callable[[Any, Any], Array]) -> list[Array]:
        X = self._read_input(X)
        return self._map(lambda member: question(member, X), self.estimators_, X, alike=False)

    def _average(self, outputs: list[Array]) -> Floats:
        weights = self._member_weights()
        total = np.multiply(outputs[0], weights[0], dtype=np.float64)
        for output, weight in zip(outputs[1:], weights[1:], strict=True):
            total += output if weight == 1 else weight * output
        total /= sum(weights)
        return np.asarray(total)


class VotingClassifier(Voting, Classifier):
    """Predict the class that gets the most votes, or the highest mean probability.

    Parameters
    ----------
    estimators : list of (name, classifier)
        "drop" in place of a classifier leaves it out.
    voting : {"hard", "soft"}, default="hard"
        Whether members vote for one class, or give their probabilities.
    weights : array-like of shape (n_estimators,), optional
        How much each member counts.
    flatten_transform : bool, default=True
        Whether soft `transform` gives the members' probabilities side by side, or as an array of
        shape (n_members, n_rows, n_classes).
    {shared}

    Attributes
    ----------
    estimators_ : list
        The fitted members, which `named_estimators_` gives by name.

    Examples
    --------
    >>> from fastml.neighbors import KNeighborsClassifier
    >>> members = [(f"k{k}", KNeighborsClassifier(k)) for k in (1, 3)]
    >>> model = VotingClassifier(members, voting="soft", weights=[1, 3])
    >>> model.fit([[0], [1], [2]], ["a", "b", "b"]).predict_proba([[0]])
    array([[0.5, 0.5]])
    """

    _rules = {**Voting._rules, "voting": Choice("hard", "soft"), "flatten_transform": Boolean()}

    voting: str
    flatten_transform: bool

    def __init__(
        self,
        estimators: Members,
        *,
        voting: str = "hard",
        weights: ArrayLike | None = None,
        n_jobs: int | None = None,
        flatten_transform: bool = True,
        verbose: bool = False,
    ) -> None:
        self._keep_params(locals())

    @property
    def le_(self) -> Any:
        """The encoder between labels and their positions in `classes_`."""
        from fastml.preprocessing import LabelEncoder  # Slow to import.

        return LabelEncoder().fit(self.classes_)

    def predict(self, X: Any) -> Array:
        """Return the winning class; the first in `classes_` wins a tie."""
        outputs = self._outputs(X)
        if self.voting == "soft":
            return self._labels(first_best(self._average(outputs)))
        totals = np.zeros((len(self.classes_), len(outputs[0])))
        for votes, weight in zip(outputs, self._member_weights(), strict=True):
            add_votes(votes, weight, totals)
        return self._labels(first_best(totals.T))

    @available_if(lambda self: self.voting == "soft")
    def predict_proba(self, X: Any) -> Floats:
        """Return the weighted mean of the members' probabilities."""
        return self._average(self._outputs(X))

    def transform(self, X: Any) -> Any:
        """Return the members' probabilities, or their votes as positions in `classes_`."""
        outputs = self._outputs(X)
        if self.voting == "soft" and not self.flatten_transform:
            return np.stack(outputs)
        return self._present(np.column_stack(outputs), X)

    def _outputs(self, X: Any) -> list[Array]:
        output = class_scores if self.voting == "soft" else predict_positions
        return self._ask(X, lambda member, X: output(member, X, self.classes_))

    def _needs(self) -> tuple[str, tuple[str | None, ...]]:
        return "predict_proba" if self.voting == "soft" else "predict", ("classifier",)

    def _names_out(self, names: list[str]) -> list[str]:
        if self.voting == "soft" and not self.flatten_transform:
            raise ValueError("With flatten_transform=False the output has no columns to name.")
        width = len(self.classes_) if self.voting == "soft" else 1
        return self._output_names([width] * len(self.estimators_))


class VotingRegressor(Voting, Regressor):
    """Predict the weighted mean of the members' predictions.

    Parameters
    ----------
    estimators : list of (name, regressor)
        "drop" in place of a regressor leaves it out.
    weights : array-like of shape (n_estimators,), optional
        How much each member counts.
    {shared}

    Attributes
    ----------
    estimators_ : list
        The fitted members, which `named_estimators_` gives by name.
    """

    def __init__(
        self,
        estimators: Members,
        *,
        weights: ArrayLike | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep_params(locals())

    def predict(self, X: Any) -> Floats:
        """Return the weighted mean of the members' predictions."""
        return self._average(self._outputs(X))

    def transform(self, X: Any) -> Any:
        """Return the members' predictions, with a column a member."""
        return self._present(np.column_stack(self._outputs(X)), X)

    def _outputs(self, X: Any) -> list[Array]:
        return self._ask(X, lambda member, X: np.ravel(member.predict(X)))

    def _names_out(self, names: list[str]) -> list[str]:
        return self._output_names([1] * len(self.estimators_))


def majority_vote_error(m: ArrayLike, r: ArrayLike) -> Any:
    """Return the chance that most of some independent voters are wrong. A tie counts as half.

    Parameters
    ----------
    m : int or array-like
        The number of voters.
    r : float or array-like
        The chance that each is wrong.

    Examples
    --------
    >>> round(majority_vote_error(25, 0.35), 4)
    0.0604
    """
    from scipy.special import betainc

    voters, rates = np.asarray(m), np.asarray(r)
    if voters.dtype.kind not in "iu" or (voters < 1).any():
        raise ValueError(f"m must be an integer >= 1, or an array of them; got {m!r}.")
    if rates.dtype.kind not in "fiu" or not ((rates >= 0) & (rates <= 1)).all():
        raise ValueError(f"r must be a number from 0 to 1, or an array of them; got {r!r}.")
    # With ties as halves, an even number of voters does as well as one voter fewer.
    half = voters - voters // 2
    error = betainc(half, half, rates, dtype=np.float64)
    return error if error.ndim else float(error)
