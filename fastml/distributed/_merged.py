"""Models that need one pass: each partition gives statistics, and those merge."""

from typing import Any

import numpy as np

from fastml._core.design import Design, TooLargeError
from fastml._core.estimator import clone
from fastml._core.generative import Generative
from fastml._core.schema import Schema
from fastml._core.spread import Spread, column_spread
from fastml._core.workers import Draft
from fastml.distributed._partitions import Partitions, Raw
from fastml.distributed._parts import Part, class_reader, part_reader
from fastml.distributed._survey import Outline, Survey, adopt_outline
from fastml.linear_model import LinearRegression, Ridge
from fastml.linear_model._factor import Factor, factorize
from fastml.linear_model._inference import FittedRows
from fastml.preprocessing._scalers import RunningScaler


def fit_least_squares(
    model: LinearRegression | Ridge, raw: Partitions[Raw], survey: Survey, is_flat: bool
) -> None:
    outline = adopt_outline(model, survey)
    model._learn_terms(outline, None, is_flat)
    indicators, n_jobs = model.indicators_, model.n_jobs

    def measure(part: Part) -> tuple[Factor, FittedRows]:
        design = Design(part.table, indicators, n_jobs, part.targets)
        return factorize(design, part.weights), FittedRows.of(design.n_rows, part.weights)

    parts = raw.map(part_reader(outline.schema, clone(model)._read_targets))
    factor, rows = parts.total(measure, lambda a, b: (a[0].merge(b[0]), a[1].merge(b[1])))
    model._fit_factor(factor, rows)


def fit_generative(model: Generative[Any], raw: Partitions[Raw], survey: Survey) -> None:
    outline = adopt_outline(model, survey)
    model.classes_ = survey.classes
    model._prepare(outline, None)
    parts = raw.map(part_reader(outline.schema, class_reader(survey.classes)))

    def measure(draft: Draft[Generative[Any]]) -> Any:
        def measure_part(part: Part) -> Any:
            twin = draft.open()
            return twin._measure(twin._in_units(part.table), part.targets, part.weights)

        return parts.total(measure_part)

    try:
        model._statistics = measure(Draft(model))
    except TooLargeError:
        model._choose_units(parts.total(lambda part: column_spread(part.table, part.weights)))
        model._statistics = measure(Draft(model))
    model._solve()


def fit_scaler(model: RunningScaler, raw: Partitions[Raw], survey: Survey) -> None:
    blank = clone(model)

    def measure(part: Part) -> tuple[Spread, Schema]:
        table = blank._read_training(part.table)
        return blank._measure(table, part.weights), table.schema

    parts = raw.map(part_reader(Outline(survey).schema, lambda *_: np.empty(0)))
    spread, schema = parts.total(measure, lambda a, b: (a[0].merge(b[0]), a[1]))
    model._adopt_schema(schema)
    model._keep(spread)
