"""What every single tree does: growing, pruning, and finding rows' leaves."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastml._core.errors import InvalidParameterError
from fastml._core.estimator import clone, fitting
from fastml._core.parameters import Choice, Real, Rule
from fastml._core.random import draw_seeds
from fastml._core.threads import Job
from fastml._core.weights import read_weights
from fastml.tree._base import Examples, TreeModel
from fastml.tree._descent import Descent
from fastml.tree._estimates import Validation, hold_out, prune_by_error, prune_by_validation
from fastml.tree._growing import Settings, Training, growing_cost
from fastml.tree._pruning import PruningPath, prune_each, pruning_path
from fastml.tree._structure import Tree

_SECONDS_A_PRUNED_NODE = 3e-7

_VALIDATION_PARAMETER = """\
validation_fraction : float, default=0.25
    The share of the rows that "pre" and "post" pruning hold out, unless `fit` is given `X_val`.
"""


class DecisionTree(TreeModel):
    """One tree, for either task."""

    _shared_parameters = _VALIDATION_PARAMETER + TreeModel._shared_parameters
    _rules: ClassVar[Mapping[str, Rule]] = {
        **TreeModel._rules,
        "splitter": Choice("best"),
        "categorical_split": Choice("subset", "multiway"),
        "missing": Choice("learn", "fractional"),
        "pruning": Choice("pre", "post", None),
        "validation_fraction": Real(0, 1, closed="neither"),
    }

    categorical_split: str
    missing: str
    pruning: str | None
    validation_fraction: float
    confidence: float

    tree_: Tree
    max_features_: int
    _origin: Any = None  # in a member of an ensemble: what the ensemble knows of its rows

    @fitting
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Grow the tree, and prune it.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_rows, n_columns)
            It may hold text, categories, dates and gaps.
        y : array-like of shape (n_rows,)
        sample_weight : array-like of shape (n_rows,), optional
            A row of weight 0 is absent, and an integer weight repeats a row.
        X_val, y_val, sample_weight_val : optional
            The same, for the rows that "pre" and "post" pruning judge by.
        """
        self._refuse_contradictions(X_val, y_val, sample_weight_val)
        examples, validation = self._learn_examples(X, y, sample_weight), None
        if y_val is not None:
            validation = self._read_validation(examples, X_val, y_val, sample_weight_val)
        elif self.pruning in ("pre", "post"):
            examples, validation = self._hold_out(examples)
        table, settings = examples.table, self._settings(examples, ties_by_seed=False)
        draws_columns = settings.max_features < table.n_columns
        seed = int(draw_seeds(self.random_state, 1)[0]) if draws_columns else 0
        cost = growing_cost(table, settings)
        with Job(self.n_jobs, cost=cost, label="Growing a tree", total=examples.n_present) as job:
            training = Training(table, examples.targets, examples.n_classes, settings, job)
            self.tree_ = training.grow_together(examples.weights, seed)
            if validation is not None:
                prune = partial(prune_by_validation, self.tree_, validation, job=job)
                (self.tree_,) = job.map(prune, [self.pruning])
        if self.pruning == "error":
            self.tree_ = prune_by_error(self.tree_, self.confidence, settings.n_cases)
        self.max_features_ = settings.max_features
        self._descent = Descent([self.tree_])  # now, so that predicting changes nothing
        return self

    def apply(self, X: Any) -> NDArray[np.int64]:
        """Return the index in `tree_` of each row's leaf.

        With `missing="fractional"`, a row with a gap follows the heaviest branch.
        """
        table = self._read_table(X)
        return self._descent.leaves(table, self.n_jobs)[:, 0]

    def decision_path(self, X: Any) -> Any:
        """Return a CSR matrix of shape (n_rows, n_nodes) that marks the nodes each row passes."""
        leaves = self.apply(X)
        return self.tree_.paths_to(leaves)

    def get_depth(self) -> int:
        """Return the most splits between the root and a leaf."""
        self._check_fitted()
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        self._check_fitted()
        return self.tree_.n_leaves

    def cost_complexity_pruning_path(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> PruningPath:
        """Grow an unpruned copy, and return each `ccp_alpha` at which it would lose a subtree."""
        tree = clone(self).set_params(ccp_alpha=0.0, pruning=None).fit(X, y, sample_weight).tree_
        with _pruning_job(tree) as job:
            return job.map(lambda tree: pruning_path(tree, job), [tree])[0]

    def _path(self) -> tuple[str, Callable[..., Any]] | None:
        """Let a search score every `ccp_alpha` from the unpruned tree."""
        return None if self.pruning else ("ccp_alpha", lambda alphas: 0.0)

    def _predict_path(self, X: Any, values: list[float], method: str) -> Iterator[NDArray[Any]]:
        table = self._read_table(X)
        with _pruning_job(self.tree_) as job:
            (trees,) = job.map(lambda tree: prune_each(tree, values, job), [self.tree_])
        return (self._output(Descent([t]).mean_values(table, self.n_jobs), method) for t in trees)

    @property
    def _is_plain(self) -> bool:
        """Whether an ensemble can grow this tree itself, rather than call `fit`."""
        return (self.categorical_split, self.missing, self.pruning) == ("subset", "learn", None)

    def _settings(self, examples: Examples, *, ties_by_seed: bool) -> Settings:
        return replace(
            super()._settings(examples, ties_by_seed=ties_by_seed),
            is_multiway=self.categorical_split == "multiway",
            is_fractional=self.missing == "fractional",
        )

    def _refuse_contradictions(self, X_val: Any, y_val: Any, sample_weight_val: Any) -> None:
        if self.pruning and self.ccp_alpha:
            raise InvalidParameterError(
                f"pruning={self.pruning!r} and ccp_alpha={self.ccp_alpha!r} are two ways to prune. "
                "Set pruning=None, or ccp_alpha=0."
            )
        if X_val is None and y_val is None and sample_weight_val is None:
            return
        if self.pruning not in ("pre", "post"):
            raise ValueError(
                f"X_val and y_val serve only pruning='pre' or 'post', but pruning={self.pruning!r}."
            )
        if X_val is None or y_val is None:
            raise ValueError("Validation rows need both X_val and y_val.")

    def _read_validation(
        self, examples: Examples, X: Any, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> Validation:
        table = self._read_table(X)
        given = read_weights(sample_weight, table.n_rows)
        targets, weights = self._read_validation_targets(y, table.n_rows, examples)
        weights = weights if given is None else weights * given
        if not weights.any():
            raise ValueError("With class_weight, no row of X_val has any weight.")
        return Validation(table, targets, weights)

    def _hold_out(self, examples: Examples) -> tuple[Examples, Validation]:
        n_rows, share = examples.table.n_rows, self.validation_fraction
        weights = np.ones(n_rows) if examples.weights is None else examples.weights
        strata = examples.targets if examples.n_classes else np.zeros(n_rows, np.int32)
        is_held = hold_out(strata, weights > 0, share, int(draw_seeds(self.random_state, 1)[0]))
        if not is_held.any():
            raise ValueError(
                f"validation_fraction={share} holds out none of these {examples.n_present} rows. "
                "Raise it, or give X_val and y_val."
            )
        validation = Validation(examples.table, examples.targets, weights * is_held)
        return replace(examples, weights=weights * ~is_held), validation

    def _adopt_tree(self, tree: Tree, settings: Settings, ensemble: TreeModel, origin: Any) -> None:
        """Become a fitted member of `ensemble`, which grew the tree."""
        unfitted = len(vars(self))
        self._adopt_schema(tree.schema)
        self._origin = origin
        self.tree_, self.max_features_ = tree, settings.max_features
        for name in self._target_attributes:
            setattr(self, name, getattr(ensemble, name))
        self._learned = tuple(vars(self))[unfitted:]

    def _trees(self) -> list[Tree]:
        return [self.tree_]


def _pruning_job(tree: Tree) -> Job:
    return Job(1, cost=tree.node_count * _SECONDS_A_PRUNED_NODE, label="Pruning")
