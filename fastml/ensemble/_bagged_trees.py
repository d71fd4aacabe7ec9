"""What the two forests share: growing the members, warm starts and out-of-bag scores."""

import sys
import warnings
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastml._core.estimator import fitting
from fastml._core.parameters import Boolean, Choice, Integer, Real, Rule, Satisfies
from fastml._core.random import draw_seeds
from fastml._core.threads import Job
from fastml._core.weights import Weights
from fastml.ensemble._bootstrap import MAX_DRAWS, Bootstrap, Draw
from fastml.ensemble._out_of_bag import call_metric, predict_out_of_bag
from fastml.ensemble._quantiles import list_leaf_targets
from fastml.tree._base import Examples, TreeModel, is_count
from fastml.tree._classes import DecisionTree
from fastml.tree._descent import Descent
from fastml.tree._growing import Training, growing_cost
from fastml.tree._structure import Floats, Tree

MAX_TREES = 10**6

_FEW_DRAWS = 10

_FOREST_PARAMETERS = """\
n_estimators : int, default=100
    The number of trees.
bootstrap : bool, default=True
    Whether each tree draws its rows, with replacement, or takes them all.
max_samples : int, float or None, default=None
    How many rows each tree draws. A float is a share of the total weight; None is as many rows as
    have any weight.
oob_score : bool or callable, default=False
    Whether to predict and score each row with the trees that did not draw it. A callable is the
    metric, `metric(y_true, y_pred)`; it gets `sample_weight` too if it has that parameter.
warm_start : bool, default=False
    Whether `fit` keeps the trees it has and adds to them, up to `n_estimators`.
verbose : int, default=0
    If positive, write a line to standard error for each tree.
"""


class Origin(NamedTuple):
    """What a forest notes on each of its trees, so that it stays with the tree."""

    draw: Draw | int  # the tree's rows; a count if it took them all
    leaf_targets: Floats | None


class Forest(TreeModel):
    """A random forest, for either task."""

    _rules: ClassVar[Mapping[str, Rule]] = {
        **TreeModel._rules,
        "n_estimators": Integer(1, MAX_TREES),
        "bootstrap": Boolean(),
        "oob_score": Boolean() | Satisfies(callable, "a metric(y_true, y_pred)"),
        "verbose": Integer(0) | Boolean(),
        "warm_start": Boolean(),
        "max_samples": Integer(1) | Real(0, closed="neither") | Choice(None),
    }
    _shared_parameters = _FOREST_PARAMETERS + TreeModel._shared_parameters
    _member_class: ClassVar[type[DecisionTree]]

    estimator_params = (
        "criterion",
        "max_depth",
        "min_samples_split",
        "min_samples_leaf",
        "min_weight_fraction_leaf",
        "max_features",
        "max_leaf_nodes",
        "min_impurity_decrease",
        "random_state",
        "ccp_alpha",
        "monotonic_cst",
        "categorical_features",
        "n_jobs",
    )

    n_estimators: int
    bootstrap: bool
    oob_score: bool | Callable[..., float]
    verbose: int
    warm_start: bool
    max_samples: float | None

    estimator_: DecisionTree
    estimators_: list[DecisionTree]
    oob_score_: float

    @fitting
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Grow the trees.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_columns)
            It may hold text, categories, dates and gaps.
        y : array-like of shape (n_rows,)
        sample_weight : array-like of shape (n_rows,), optional
            With `bootstrap`, rows are drawn in proportion to their weights; without it, the trees
            take the weights. A row of weight 0 is absent.
        """
        if not self.bootstrap and (self.oob_score or self.max_samples is not None):
            name = "oob_score" if self.oob_score else "max_samples"
            raise ValueError(f"{name} needs bootstrap=True: without it every tree has every row.")
        schema = self._continued.schema_ if self._continued else None
        examples = self._learn_examples(X, y, sample_weight, schema)
        self._keep_previous_members()
        self.estimator_ = self.estimator
        self._grow_members(examples)
        if self.oob_score:
            self._score_out_of_bag(examples)
        for draw, _ in self._origins():
            if isinstance(draw, Draw):
                draw.bootstrap.drop_sampler()
        return self

    @property
    def estimator(self) -> DecisionTree:
        """An unfitted tree of the members' class."""
        return self._member_class()

    @property
    def estimators_samples_(self) -> list[NDArray[np.intp]]:
        """The rows that each tree drew, in order, each as often as it was drawn."""
        self._check_fitted()
        never = np.zeros(1, np.int32)
        return [
            np.arange(draw) if isinstance(draw, int) else _repeat_rows(draw.counts(never))
            for draw, _ in self._origins()
        ]

    def apply(self, X: Any) -> NDArray[np.int64]:
        """Return the leaf that each row reaches in each tree, with shape (n_rows, n_trees)."""
        table = self._read_table(X)
        return self._descent.leaves(table, self.n_jobs)

    def decision_path(self, X: Any) -> tuple[Any, NDArray[np.intp]]:
        """Return a CSR matrix that marks the nodes each row passes, and where each tree's start."""
        from scipy.sparse import hstack

        leaves, trees = self.apply(X), self._trees()
        paths = hstack([tree.paths_to(leaves[:, i]) for i, tree in enumerate(trees)], "csr")
        return paths, np.cumsum([0] + [tree.node_count for tree in trees])

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __bool__(self) -> bool:
        return True

    def _trees(self) -> list[Tree]:
        return [member.tree_ for member in self.estimators_]

    def _origins(self) -> list[Origin]:
        return [member._origin for member in self.estimators_]

    @property
    def _keeps_targets(self) -> bool:
        return False

    @property
    def _descent(self) -> Descent:  # type: ignore[override]
        # People trim and join forests by editing `estimators_`.
        if self._walked[0] != self.estimators_:
            for name in self._cached_names():
                vars(self).pop(name, None)
        return self._walked[1]

    @cached_property
    def _walked(self) -> tuple[list[DecisionTree], Descent]:
        self._check_trees()
        return list(self.estimators_), Descent(self._trees())

    @property
    def _continued(self) -> Self | None:
        """The earlier fit that this one adds to, if any."""
        return self._previous if self.warm_start else None

    def _keep_previous_members(self) -> None:
        self.estimators_ = []
        if (previous := self._continued) is None:
            return
        n_kept = len(previous.estimators_)
        if self.n_estimators < n_kept:
            raise ValueError(
                f"With warm_start=True, n_estimators={self.n_estimators} must be at least the "
                f"{n_kept} trees that the forest already has."
            )
        if self.n_estimators == n_kept:
            warnings.warn(
                "With warm_start=True, fit adds no trees unless n_estimators rises.",
                UserWarning,
                stacklevel=4,
            )
        self.estimators_ = list(previous.estimators_)

    def _grow_members(self, examples: Examples) -> None:
        table, settings = examples.table, self._settings(examples, ties_by_seed=True)
        targets, n_kept = examples.targets, len(self.estimators_)
        seeds = (
            draw_seeds(self.random_state, 2 * self.n_estimators).reshape(-1, 2).tolist()[n_kept:]
        )
        bootstrap = self._make_bootstrap(examples) if self.bootstrap else None
        params = {name: getattr(self, name) for name in self.estimator_params}
        cost = growing_cost(table, settings, len(seeds))
        with Job(self.n_jobs, cost=cost, label="Growing trees", total=len(seeds)) as job:
            training = Training(table, targets, examples.n_classes, settings, job)
            by_target = job.map(np.argsort, [targets])[0] if self._keeps_targets else None

            def grow(index: int) -> DecisionTree:
                row_seed, column_seed = seeds[index]
                draw = table.n_rows if bootstrap is None else Draw(bootstrap, row_seed)
                weights = self._member_weights(examples, draw, job)
                tree = training.grow_alone(weights, column_seed, are_drawn=self.bootstrap)
                leaf_targets = None
                if by_target is not None:
                    leaf_targets = list_leaf_targets(tree, table, targets, by_target, weights)
                member = self._member_class(**params | {"random_state": column_seed >> 32})
                member._adopt_tree(tree, settings, self, Origin(draw, leaf_targets))
                job.advance()
                if self.verbose:
                    sys.stderr.write(f"Grew tree {n_kept + index + 1} of {self.n_estimators}\n")
                return member

            self.estimators_ += job.map(grow, range(len(seeds)))

    def _make_bootstrap(self, examples: Examples) -> Bootstrap:
        wanted, weights = self.max_samples, examples.weights
        if wanted is None or is_count(wanted):
            n_draws = int(wanted or examples.n_present)
        else:
            total = examples.n_present if weights is None else float(weights.sum())
            n_draws = max(1, int(min(wanted * total, 2 * MAX_DRAWS)))
            if n_draws < min(_FEW_DRAWS, int(wanted * examples.n_present)):
                warnings.warn(
                    f"max_samples={wanted} is a share of the total weight, {total:g}, so each tree "
                    f"draws only {n_draws} rows. Give max_samples as a count instead.",
                    UserWarning,
                    stacklevel=5,
                )
        if n_draws > MAX_DRAWS:
            raise ValueError(
                f"max_samples={wanted} asks each tree to draw more than {MAX_DRAWS:,} rows. "
                "A float is a share of the total weight; give a count instead."
            )
        return Bootstrap(examples.table.n_rows, n_draws, weights)

    def _member_weights(self, examples: Examples, draw: Draw | int, job: Job) -> Weights | None:
        if isinstance(draw, int):
            return examples.weights
        counts = draw.counts(job.stop)
        job.raise_if_stopped()
        return counts

    def _score_out_of_bag(self, examples: Examples) -> None:
        n_rows = examples.table.n_rows
        draws = [
            d for d, _ in self._origins() if isinstance(d, Draw) and d.bootstrap.n_rows == n_rows
        ]
        if len(draws) != len(self.estimators_):
            raise ValueError(
                "oob_score needs every tree to have been drawn from these rows, but this warm "
                "start adds to trees that were not."
            )
        values = predict_out_of_bag(self._trees(), draws, examples, self.n_jobs)
        scored = np.flatnonzero(~np.isnan(values[:, 0]))
        weights = None if examples.sample_weights is None else examples.sample_weights[scored]
        truth, predicted = self._keep_out_of_bag(values, examples.targets, scored)
        if not len(scored):
            self.oob_score_ = np.nan
        elif callable(self.oob_score):
            self.oob_score_ = call_metric(self.oob_score, truth, predicted, weights)
        else:
            self.oob_score_ = self._default_metric(truth, predicted, weights)

    def _keep_out_of_bag(
        self, values: Floats, targets: NDArray[Any], scored: NDArray[np.intp]
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """Store the out-of-bag values; return the truth and the predictions for rows `scored`."""
        raise NotImplementedError

    @staticmethod
    def _default_metric(truth: Any, predicted: Any, weights: Weights | None) -> float:
        raise NotImplementedError


def _repeat_rows(counts: Weights) -> NDArray[np.intp]:
    return np.arange(len(counts)).repeat(counts.astype(np.intp))
