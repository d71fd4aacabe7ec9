"""What voting and stacking share: a named list of members that each see the whole table."""

from collections.abc import Sequence
from typing import Any, Self

from numpy.typing import ArrayLike

from fastml._core.composite import Named, NamedParts, address, named_list, pop_prefixed
from fastml._core.estimator import clone
from fastml._core.interop import estimator_type, fit_weighted
from fastml._core.members import Wrapper, member_rule
from fastml._core.parameters import N_JOBS, VERBOSE, Choice
from fastml._core.transformer import Transformer
from fastml._core.weights import Weights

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

    def fit(self, X: Any, y: ArrayLike, **fit_params: Any) -> Self:
        """Fit the members."""
        raise NotImplementedError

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

    def _address(self, fit_params: dict[str, Any]) -> dict[str, Any]:
        return address(fit_params, "fit", list(self._kept.items()))

    def _fit_member(
        self, name: str, X: Any, y: Any, weights: Weights | None, groups: Any, params: Any
    ) -> Any:
        """Return a fitted copy of a member. It gets the `params` that are addressed to it."""
        own = {"sample_weight": weights, "groups": groups} | pop_prefixed(dict(params), name)
        return fit_weighted(clone(self._kept[name]), X, y, **own)

    def _fit_members(self, X: Any, *rest: Any) -> None:
        self._member_names = list(self._kept)
        self.estimators_ = self._map(
            lambda name: self._fit_member(name, X, *rest), self._member_names, X, alike=False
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
