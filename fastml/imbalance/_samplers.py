"""What samplers share, and the two that only drop or repeat rows."""

from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.estimator import Estimator, Traits, fitting
from fastml._core.interop import count_rows, take_rows
from fastml._core.members import count_cells
from fastml._core.memory import require_memory
from fastml._core.parameters import RANDOM_STATE, Boolean, Choice, Instance
from fastml._core.random import RandomState, draw_seeds
from fastml._core.schema import outline, require_cells
from fastml._core.targets import encode_labels, group_rows
from fastml._core.transformer import input_names
from fastml._core.values import Array, object_array, quote
from fastml._core.weights import read_weights
from fastml.imbalance._strategy import strategy_rule, wanted_counts

_SHARED_PARAMETERS = """\
sampling_strategy : str, float, dict or callable, default="auto"
    Which classes change: "auto" and "all" make every class the same size, and "not minority",
    "not majority" and the name of the extreme class restrict that. For two classes, a float is
    the wanted ratio of the smaller to the larger. A dict, or a function of y that returns one,
    gives the rows wanted by label.
random_state : int, RandomState, Generator or None, default=None
    Seeds the draws."""


class ClassDraw(NamedTuple):
    """A class's rows, and the positions among them of those that were drawn."""

    rows: Array
    picks: Array


class Sampler(Estimator):
    """An estimator that redraws training rows. In a pipeline, it acts in `fit` only."""

    _traits = Traits(missing=True, sparse=True)
    # Whether the drawn rows are added to their class, or replace it.
    _grows: ClassVar[bool]
    _shared_parameters = _SHARED_PARAMETERS

    sampling_strategy: Any
    random_state: RandomState
    sample_indices_: Array

    @fitting
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Do as `fit_resample`, but keep only the attributes."""
        self._resample(X, y, sample_weight)
        return self

    def fit_resample(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> tuple[Any, ...]:
        """Return the new X and y, in the containers that they came in, and their weights if given.

        Classes are balanced by their rows. A row of weight 0 is dropped, and any other passes its
        weight on to the rows that come from it.
        """
        results = []
        fitting(lambda draft: results.append(draft._resample(X, y, sample_weight)))(self)
        return tuple(results[0])

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return the names of the columns, which resampling leaves as they are."""
        return object_array(input_names(self, input_features))

    def _pick(self, n_rows: int, count: int, rng: np.random.Generator) -> Array:
        """Return `count` positions among a class's `n_rows`."""
        raise NotImplementedError

    def _build(self, X: Any, draws: list[ClassDraw], rng: np.random.Generator) -> Any:
        """Return the table of the rows in `sample_indices_`."""
        return take_rows(X, self.sample_indices_)

    def _resample(self, X: Any, y: Any, sample_weight: Any) -> list[Any]:
        self._adopt_schema(outline(X))
        require_cells(n_rows := count_rows(X), self.n_features_in_)
        weights = read_weights(sample_weight, n_rows)
        classes, by_class = _present_classes(y, n_rows, weights)
        counts = np.array(list(map(len, by_class)))
        wanted = wanted_counts(self._strategy_for(y, weights), classes, counts, self._grows)
        if self._grows:
            wanted = {place: count - len(by_class[place]) for place, count in wanted.items()}
            n_new = sum(wanted.values())
            require_memory(8 * n_new * (1 + count_cells(X) / n_rows), f"{n_new:,} new rows")
        self.sampling_strategy_ = {classes.item(place): count for place, count in wanted.items()}
        rng = np.random.default_rng(draw_seeds(self.random_state, 1))
        draws = [ClassDraw(by_class[c], self._pick(counts[c], n, rng)) for c, n in wanted.items()]
        drawn = [draw.rows.take(draw.picks) for draw in draws]
        if self._grows:
            kept = np.arange(n_rows) if weights is None else np.flatnonzero(weights)
            self.sample_indices_ = np.concatenate([kept, *drawn])
        else:
            spared = [rows for place, rows in enumerate(by_class) if place not in wanted]
            self.sample_indices_ = np.sort(np.concatenate([*spared, *drawn]))
        results = [self._build(X, draws, rng), take_rows(y, self.sample_indices_)]
        if self._grows:  # Repeated labels in an index would break pandas' alignment.
            results = [r.reset_index(drop=True) if hasattr(r, "iloc") else r for r in results]
        return results if weights is None else [*results, weights.take(self.sample_indices_)]

    def _strategy_for(self, y: Any, weights: Array | None) -> Any:
        if not callable(self.sampling_strategy):
            return self.sampling_strategy
        wanted = self.sampling_strategy(
            y if weights is None else take_rows(y, np.flatnonzero(weights))
        )
        Instance(dict).check("What sampling_strategy returns", wanted)
        return wanted

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.no_validation = not self._traits.reads_values
        return tags


class RandomUnderSampler(Sampler):
    """Keep a random part of the larger classes. The rows stay in their order.

    Parameters
    ----------
    {shared}
    replacement : bool, default=False
        Whether a row may be drawn more than once.

    Attributes
    ----------
    sample_indices_ : ndarray
        The position in X of each row returned.
    sampling_strategy_ : dict
        The rows kept, by label, of the classes that were resampled.

    Examples
    --------
    >>> RandomUnderSampler().fit_resample([[1], [2], [3], [9]], ["no", "no", "no", "yes"])[1]
    ['no', 'yes']
    """

    _rules = {
        "sampling_strategy": strategy_rule("majority"),
        "random_state": RANDOM_STATE,
        "replacement": Boolean(),
    }
    _traits = Traits(missing=True, sparse=True, reads_values=False)
    _grows = False

    replacement: bool

    def __init__(
        self,
        *,
        sampling_strategy: Any = "auto",
        random_state: RandomState = None,
        replacement: bool = False,
    ) -> None:
        self._keep_params(locals())

    def _pick(self, n_rows: int, count: int, rng: np.random.Generator) -> Array:
        return rng.choice(n_rows, count, replace=self.replacement, shuffle=False)


class RandomOverSampler(Sampler):
    """Repeat random rows of the smaller classes, after the original rows.

    Parameters
    ----------
    {shared}
    shrinkage : None
        Noise is not added; `SMOTE` makes rows that are not copies.

    Attributes
    ----------
    sample_indices_ : ndarray
        The position in X of each row returned.
    sampling_strategy_ : dict
        The rows added, by label.

    Examples
    --------
    >>> RandomOverSampler().fit_resample([[1], [2], [9]], ["no", "no", "yes"])
    ([[1], [2], [9], [9]], ['no', 'no', 'yes', 'yes'])
    """

    _rules = {
        "sampling_strategy": strategy_rule("minority"),
        "random_state": RANDOM_STATE,
        "shrinkage": Choice(None),
    }
    _traits = Traits(missing=True, sparse=True, reads_values=False)
    _grows = True

    def __init__(
        self,
        *,
        sampling_strategy: Any = "auto",
        random_state: RandomState = None,
        shrinkage: None = None,
    ) -> None:
        self._keep_params(locals())

    def _pick(self, n_rows: int, count: int, rng: np.random.Generator) -> Array:
        return rng.integers(n_rows, size=count)


def _present_classes(y: Any, n_rows: int, weights: Array | None) -> tuple[Array, list[Array]]:
    """Return the classes that have weight, and the rows of positive weight of each."""
    classes, codes = encode_labels(y, n_rows)
    if weights is not None:
        codes[weights == 0] = len(classes)
    by_class = group_rows(codes, len(classes) + 1)[:-1]
    present = [place for place, rows in enumerate(by_class) if len(rows)]
    if len(present) < 2:
        raise ValueError(
            f"Resampling needs two classes or more, but y has one class: {quote(classes[present])}."
        )
    return classes[present], [by_class[place] for place in present]
