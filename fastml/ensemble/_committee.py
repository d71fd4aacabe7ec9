"""What voting and stacking share: a named list of members that each see the whole table."""

from collections.abc import Sequence
from typing import Any

from fastml._core.composite import Named, NamedParts, address, addressed_to, named_list
from fastml._core.estimator import clone
from fastml._core.interop import estimator_type
from fastml._core.members import Wrapper, member_rule
from fastml._core.parameters import N_JOBS, VERBOSE, Choice
from fastml._core.rows import Rows
from fastml._core.transformer import Transformer

Members = Sequence[tuple[str, Any]]

_SHARED_PARAMETERS = """\
n_jobs : int or None, default=None
    The most threads. None means every usable core, but runs foreign members one at a time.
verbose : int or bool
    Has no effect: a long call shows a progress bar."""


class Committee(Wrapper, NamedParts, Transformer):
    """An estimator that combines the outputs of some members, which `transform` returns."""

    _rules = {
        "estimators": named_list(2, "(name, estimator) pairs"),
        "n_jobs": N_JOBS,
        "verbose": VERBOSE,
    }
    _list_name = "estimators"
    _kept_dtypes = ()
    _shared_parameters = _SHARED_PARAMETERS

    estimators: Members
    estimators_: list[Any]
    _member_names: list[str]

    @property
    def named_estimators(self) -> Named:
        return Named(self.estimators)

    @property
    def named_estimators_(self) -> Named:
        fitted = dict(zip(self._member_names, self.estimators_, strict=True))
        return Named({name: "drop" for name, _ in self.estimators} | fitted)

    def transform(self, X: Any) -> Any:
        """Return the members' outputs."""
        raise NotImplementedError

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Fit, and return `transform` of the same rows, which the members have then seen."""
        return self.fit(X, y, **fit_params).transform(X)

    @property
    def _kept(self) -> dict[str, Any]:
        """The members that are not dropped, by name."""
        return {name: part for name, part in self.estimators if not isinstance(part, str)}

    def _needs(self) -> tuple[str, tuple[str | None, ...]]:
        """Return the method that every member must have, and the kinds that it may be."""
        return "predict", (self._estimator_type,)

    def _check_params(self) -> None:
        super()._check_params()
        method, kinds = self._needs()
        rule = member_rule(f"a {kinds[0]}", method) | Choice("drop")
        for name, member in self.estimators:
            rule.check(f"The member {name!r} of {type(self).__name__}", member)
            if (kind := estimator_type(member)) not in (*kinds, None):
                raise ValueError(
                    f"The member {name!r} of {type(self).__name__} should be a {kinds[0]}, but "
                    f"{type(member).__name__} is a {kind}."
                )
        if not self._kept:
            raise ValueError("estimators needs at least one member that is not 'drop'.")

    def _learn_rows(self, rows: Rows, members: Sequence[Any]) -> Rows:
        """Return the rows as the members take them, with each further argument addressed."""
        rows, _ = self._learn_targets(self._learn_input(rows, members))
        return rows._replace(params=address(rows.params, "fit", list(self._kept.items())))

    def _fit_member(self, name: str, rows: Rows) -> Any:
        """Return a fitted copy of a member. It gets the arguments that are addressed to it."""
        return rows.with_params(addressed_to(rows.params, name)).fit(clone(self._kept[name]))

    def _fit_members(self, rows: Rows) -> None:
        self._member_names = list(self._kept)
        self.estimators_ = self._map(
            lambda name: self._fit_member(name, rows), self._member_names, rows.X, alike=False
        )

    def _output_names(self, widths: Sequence[int]) -> list[str]:
        prefix = type(self).__name__.lower()
        return [
            f"{prefix}_{name}{place if width > 1 else ''}"
            for name, width in zip(self._member_names, widths, strict=True)
            for place in range(width)
        ]

    def _check_state(self) -> None:
        super()._check_state()
        if not 0 < len(self.estimators_) == len(self._member_names):
            raise self._damaged("some members are missing")
        if self._estimator_type == "classifier":
            self._check_classes(self.estimators_)
