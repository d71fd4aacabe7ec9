"""Logistic regression: the solver runs here, and its passes over the rows run on the workers."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from fastml._core.design import Design
from fastml._core.moments import Moments, moments
from fastml._core.primal.estimator import weigh_examples
from fastml._core.primal.passes import Columns, Curvature, Kind, Loss, Passes, Sums
from fastml._core.values import Floats
from fastml._core.weights import class_weights
from fastml.distributed._partitions import Partitions, Raw
from fastml.distributed._parts import Part, class_reader, joined, part_reader
from fastml.distributed._survey import Outline, Survey, adopt_outline
from fastml.linear_model import LogisticRegression

_Sum = TypeVar("_Sum")

# What any pass costs here, besides its arithmetic: this much to start, and a read from disk.
_SECONDS_A_PASS, _SECONDS_A_CELL = 0.05, 8e-9
# The solver starts from the fit to a sample in this process. A larger one may save a pass.
_SAMPLE_CELLS = 2**22


class SpreadPasses(Passes):
    """Sums over all partitions. `columns` describes the whole table, but has none of its rows."""

    has_rows = False

    def __init__(
        self,
        parts: Partitions[Part],
        sample: Part,
        whole: Design,
        found: Moments,
        centred: bool,
        totals: Floats,
    ) -> None:
        found = found._replace(products=found.squares.copy(), form="diagonal")
        columns, loss = Columns(whole, None, found, centred), Loss(Kind.LOGISTIC)
        super().__init__(columns, np.empty(0, np.int32), len(totals), loss, totals)
        self.row_seconds += (_SECONDS_A_PASS + whole.table.n_cells * _SECONDS_A_CELL) / self.n_rows
        indicators, n_jobs, is_sparse = whole.indicators, whole.n_jobs, whole.is_sparse

        def open_part(part: Part) -> Passes:
            design = Design(part.table, indicators, n_jobs)
            design.is_sparse = is_sparse  # which decides the centre, and that must be the same
            columns = Columns(design, part.weights, found, centred)
            return Passes(columns, part.targets, len(totals), loss, totals)

        self._parts, self._sample, self._open = parts, sample, open_part

    def sample(self, step: int) -> Passes:
        return self._open(self._sample)

    def sweep(self, theta: Floats, curvature: Curvature, grain: float = 0.0) -> Sums:
        n_rows = self.n_rows  # A grain is counted in the rows of the table that is swept.
        return self.gather(
            lambda own: own.sweep(theta, curvature, grain * own.n_rows / n_rows), Sums.merge
        )

    def gather(
        self, measure: Callable[[Passes], _Sum], merge: Callable[[_Sum, _Sum], _Sum]
    ) -> _Sum:
        open_part = self._open
        return self._parts.total(lambda part: measure(open_part(part)), merge)


def fit_logistic(model: LogisticRegression, raw: Partitions[Raw], survey: Survey) -> None:
    outline = adopt_outline(model, survey)
    # Each class stands for its rows.
    each = np.arange(len(survey.classes), dtype=np.int32)
    whole = survey.classes, each, survey.class_weights
    factors = class_weights(model.class_weight, *whole)
    model.classes_, places, totals = weigh_examples(*whole, factors)
    assert totals is not None

    def weigh(part: Part) -> Part | None:
        if factors is not None:
            part = part.weighed(factors[part.targets])
        part = replace(part, targets=places[part.targets])
        return part if part.weights is None or part.weights.any() else None

    parts = raw.map(part_reader(outline.schema, class_reader(survey.classes))).map(weigh).kept()
    if factors is not None:
        outline.totals = _weigh_levels(parts, outline)
    design, has_tests = model._learn_design(outline, None)
    indicators, n_jobs = design.indicators, design.n_jobs
    share = _SAMPLE_CELLS / (survey.n_cells + survey.n_rows)

    def measure(part: Part) -> tuple[Moments, list[Part]]:
        own = Design(part.table, indicators, n_jobs)
        return moments(own, part.weights, not has_tests), [_draw(part, share)]

    found, pieces = parts.total(measure, lambda a, b: (a[0].merge(b[0]), a[1] + b[1]))
    centred, totals = model.fit_intercept, totals[totals > 0]
    passes = SpreadPasses(parts, joined(pieces), design, found, centred, totals)
    model._fit_passes(passes, found, has_tests, survey.counted)


def _draw(part: Part, share: float) -> Part:
    """Return a share of the rows, weighed to stand for them all."""
    n_rows = part.table.n_rows
    size = min(math.ceil(share * n_rows), n_rows)
    rows = np.random.default_rng(part.number).choice(n_rows, size, replace=False, shuffle=False)
    return part.subset(np.sort(rows)).weighed(np.full(size, n_rows / size))


def _weigh_levels(parts: Partitions[Part], outline: Outline) -> dict[int, Floats]:
    indices = [j for j, column in outline.schema.special.items() if column.is_categorical]
    return parts.total(
        lambda part: {j: part.table.level_weights(j, part.weights) for j in indices},
        lambda ours, theirs: {j: ours[j] + theirs[j] for j in indices},
    )
