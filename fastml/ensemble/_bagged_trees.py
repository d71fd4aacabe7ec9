"""What the two forests share: growing the members, warm starts and out-of-bag scores."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastml._core.estimator import fitting
from fastml._core.parameters import Rule
from fastml._core.threads import Job
from fastml._core.values import Floats
from fastml._core.weights import Weights
from fastml.ensemble._bagged import Bagged
from fastml.ensemble._bootstrap import Draw, Drawer, Sampling, count_draws, digest
from fastml.ensemble._out_of_bag import sum_out_of_bag
from fastml.ensemble._quantiles import list_leaf_targets
from fastml.tree._base import Examples, TreeModel
from fastml.tree._descent import Descent
from fastml.tree._growing import Settings, Training, growing_cost
from fastml.tree._single import DecisionTree
from fastml.tree._structure import Tree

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


# A tree, and its leaves' targets if the forest keeps them.
Grown = tuple[Tree, Floats | None]


class Origin(NamedTuple):
    """What a forest notes on each of its trees, so that it stays with the tree."""

    draw: Draw | None  # None if the rows were spread over a cluster
    leaf_targets: Floats | None


class Forest(TreeModel, Bagged):
    """A random forest, for either task."""

    _rules: ClassVar[Mapping[str, Rule]] = {
        **TreeModel._rules,
        **Bagged._rules,
    }
    _shared_parameters = _FOREST_PARAMETERS + TreeModel._shared_parameters
    _member_class: ClassVar[type[DecisionTree]]
    _noun = "tree"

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

    estimator_: DecisionTree
    estimators_: list[DecisionTree]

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
        self._check_bootstrap()
        schema = self._continued.schema_ if self._continued else None
        examples = self._learn_examples(X, y, sample_weight, schema)
        sampling = self._plan_sampling(examples)
        self.estimator_, self.estimators_ = self.estimator, self._kept_members()
        self._require_scorable(sampling)
        self.estimators_ += self._grow_members(examples, sampling)
        if self.oob_score:
            votes = sum_out_of_bag(
                self._trees(), self._draws(), examples.table, examples.weights, self.n_jobs
            )
            self._score_out_of_bag(
                *votes, examples.targets, examples.sample_weights, examples.n_present
            )
        _ = self._descent  # now, so that predicting changes nothing
        return self

    @property
    def estimator(self) -> DecisionTree:
        """An unfitted tree of the members' class."""
        return self._member_class()

    def apply(self, X: Any) -> NDArray[np.int64]:
        """Return the leaf that each row reaches in each tree, with shape (n_rows, n_trees)."""
        table = self._read_table(X)
        return self._descent.leaves(table, self.n_jobs)

    def decision_path(self, X: Any) -> tuple[Any, NDArray[np.intp]]:
        """Return a CSR matrix that marks each row's nodes, and each tree's first column in it."""
        from scipy.sparse import hstack

        leaves, trees = self.apply(X), self._trees()
        paths = hstack([tree.paths_to(leaves[:, i]) for i, tree in enumerate(trees)], "csr")
        return paths, np.cumsum([0] + [tree.node_count for tree in trees])

    def _predict_path(self, X: Any, values: list[int], method: str) -> Iterator[NDArray[Any]]:
        table, trees = self._read_table(X), self._trees()
        sums = np.zeros((table.n_rows, trees[0].max_n_classes))
        for start, stop in pairwise([0, *values]):
            Descent(trees[start:stop]).add_votes(table, None, sums, self.n_jobs)
            yield self._output(sums / stop, method)

    def _trees(self) -> list[Tree]:
        return [member.tree_ for member in self.estimators_]

    def _origins(self) -> list[Origin]:
        origins = [member._origin for member in self.estimators_]
        if None in origins:
            raise ValueError(
                f"estimators_[{origins.index(None)}] was fitted on its own, so the forest does not "
                "know its rows."
            )
        return origins

    def _draws(self) -> list[Draw]:
        if len(self._origins()) > len(draws := self._known_draws()):
            raise ValueError("This forest was fitted on a cluster, so it does not know its rows.")
        return draws

    def _known_draws(self) -> list[Draw]:
        origins = [member._origin for member in self.estimators_]
        return [origin.draw for origin in origins if origin and origin.draw]

    @property
    def _keeps_targets(self) -> bool:
        return False

    @property
    def _descent(self) -> Descent:
        # People trim and join forests by editing `estimators_`.
        if self._walked[0] != self._trees():
            for name in self._cached_names():
                vars(self).pop(name, None)
        return self._walked[1]

    @cached_property
    def _walked(self) -> tuple[list[Tree], Descent]:
        self._check_trees()
        return self._trees(), Descent(self._trees())

    def _check_bootstrap(self) -> None:
        if not self.bootstrap and (self.oob_score or self.max_samples is not None):
            name = "oob_score" if self.oob_score else "max_samples"
            raise ValueError(f"{name} needs bootstrap=True: without it every tree has every row.")

    def _plan_sampling(self, examples: Examples) -> Sampling:
        n_rows, targets = examples.table.n_rows, digest(examples.targets)
        if not self.bootstrap:
            return Sampling(n_rows, targets, None, None)
        weights = None if examples.weights is None else examples.weights.copy()
        return Sampling(
            n_rows, targets, count_draws(self.max_samples, examples.n_present, weights), weights
        )

    def _grow_members(self, examples: Examples, sampling: Sampling) -> list[DecisionTree]:
        seeds = self._new_seeds({draw.seed for draw in self._known_draws()})
        settings = self._settings(examples, ties_by_seed=True)

        def grow(forest: Forest, batch: range) -> list[Grown]:
            return forest._grow_trees(examples, sampling, settings, [seeds[i] for i in batch])

        grown = self._share_out(grow, len(seeds), "Grew")
        return [
            self._new_member(one, settings, Draw(sampling, row_seed), column_seed)
            for one, (row_seed, column_seed) in zip(grown, seeds, strict=True)
        ]

    def _grow_trees(
        self, examples: Examples, sampling: Sampling, settings: Settings, seeds: list[list[int]]
    ) -> list[Grown]:
        table, targets = examples.table, examples.targets
        draws = [Draw(sampling, row_seed) for row_seed, _ in seeds]
        drawer = Drawer(draws)
        cost = growing_cost(table, settings, len(draws)) + drawer.cost
        with Job(self.n_jobs, cost=cost, label="Growing trees", total=len(draws)) as job:
            training = Training(table, targets, examples.n_classes, settings, job)
            by_target = job.map(np.argsort, [targets])[0] if self._keeps_targets else None

            def grow(index: int) -> Grown:
                weights = examples.weights
                if self.bootstrap:
                    weights = self._weigh_drawn_rows(drawer.counts(draws[index], job), targets)
                tree = training.grow_alone(weights, seeds[index][1], are_drawn=self.bootstrap)
                leaf_targets = None
                if by_target is not None:
                    leaf_targets = list_leaf_targets(tree, table, targets, by_target, weights)
                job.advance()
                self._report(index, "Grew")
                return tree, leaf_targets

            return job.map(grow, range(len(draws)))

    def _new_member(
        self, grown: Grown, settings: Settings, draw: Draw | None, column_seed: int
    ) -> DecisionTree:
        tree, leaf_targets = grown
        tree.schema = self.schema_  # A tree from another process comes with a copy.
        params = {name: getattr(self, name) for name in self.estimator_params}
        member = self._member_class(**params | {"random_state": column_seed >> 32})
        member._adopt_tree(tree, settings, self, Origin(draw, leaf_targets))
        return member

    def _weigh_drawn_rows(self, counts: Weights, targets: NDArray[Any]) -> Weights:
        return counts
