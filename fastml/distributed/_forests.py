"""Forests: the trees take turns at random samples of the rows, which are sized to a worker."""

import math
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

from fastml._core.targets import read_targets
from fastml._core.threads import Job, nested
from fastml._core.weights import Weights, class_weights
from fastml._core.workers import Draft
from fastml.distributed._partitions import Partitions, Raw, lazily
from fastml.distributed._parts import Part, class_reader, part_reader
from fastml.distributed._samples import draw_samples
from fastml.distributed._survey import Survey, adopt_outline
from fastml.distributed._waiting import as_finished
from fastml.ensemble._bagged_trees import Forest, Grown
from fastml.tree._base import ClassifyingTrees, Examples
from fastml.tree._growing import MAX_ROWS, Settings

# More trees in a task share one ranking of the sample; fewer leave more memory for rows.
_MOST_TREES_A_TASK = 12
# Python, pandas and Arrow take this much of a worker before it has any rows.
_LIBRARY_BYTES = 300e6
# The share of the rest that is for tasks. Dask pauses a worker at 0.8 of its limit, and one that
# gets there with nothing to move to disk never resumes.
_MEMORY_SHARE = 0.25
# A cell is held in a piece of the sample, in the sample and as a rank.
_BYTES_A_CELL, _BYTES_A_ROW_OF_A_TREE = 20, 64


def fit_forest(
    forest: Forest, raw: Partitions[Raw], survey: Survey, sample_rows: int | None
) -> None:
    from dask.base import annotate

    outline = adopt_outline(forest, survey, by_weight=True)
    forest.estimator_, forest.estimators_, forest.n_outputs_ = forest.estimator, [], 1
    factors, read = None, lambda y, n_rows, _: read_targets(y, n_rows)
    if isinstance(forest, ClassifyingTrees):
        forest.classes_, forest.n_classes_ = survey.classes, len(survey.classes)
        each = np.arange(forest.n_classes_, dtype=np.int32)
        balance = forest._class_weight_of_table()
        factors = class_weights(balance, survey.classes, each, survey.class_weights)
        read = class_reader(survey.classes)

    raw.client.wait_for_workers(1)
    workers = raw.client.scheduler_info(n_workers=-1)["workers"]
    threads = [address for address, worker in workers.items() for _ in range(worker["nthreads"])]
    seeds = forest._new_seeds(set())
    if sample_rows is None:
        n_samples = _count_samples(survey, workers, len(seeds))
    else:
        n_samples = math.ceil(survey.n_rows / sample_rows)
    parts = raw.map(part_reader(outline.schema, read))
    samples = draw_samples(parts, n_samples, min(n_samples, len(seeds)), seeds[0][:1])
    grow = partial(_grow, Draft(forest, verbose=0), factors)
    tasks = {}
    for batch, address in zip(_batches(len(seeds), len(samples), len(threads)), cycle(threads)):
        # Dask would queue all of a sample's tasks on the one worker that holds it.
        home = (
            {"workers": [address], "allow_other_workers": True} if n_samples < len(threads) else {}
        )
        with annotate(**home):
            sample = samples[batch[0] % len(samples)]
            tasks[batch] = lazily(partial(grow, [seeds[i] for i in batch]), sample)
    forest.estimators_ = _collect(forest, raw.client, tasks, seeds)
    _ = forest._descent  # now, so that predicting changes nothing


def _count_samples(survey: Survey, workers: dict[str, Any], n_trees: int) -> int:
    """Return the fewest samples with which every thread of the smallest worker can be busy."""
    from distributed.system import MEMORY_LIMIT

    limits = [(w["memory_limit"] or MEMORY_LIMIT, w["nthreads"]) for w in workers.values()]
    memory = min(max(limit - _LIBRARY_BYTES, limit / 4) / n_threads for limit, n_threads in limits)
    # A task holds its trees as well as its sample, and more samples mean fewer trees on each.
    for n_held in range(1, _MOST_TREES_A_TASK + 1):
        row_bytes = (
            survey.n_cells / survey.n_rows * _BYTES_A_CELL + (n_held + 1) * _BYTES_A_ROW_OF_A_TREE
        )
        n_rows = int(np.clip(_MEMORY_SHARE * memory / row_bytes, 1, MAX_ROWS))
        if (n_samples := math.ceil(survey.n_rows / n_rows)) * n_held >= n_trees:
            break
    return n_samples


def _batches(n_trees: int, n_samples: int, n_threads: int) -> list[tuple[int, ...]]:
    """Give tree i to sample i % n_samples, in tasks that keep the threads equally busy."""
    n_rounds = math.ceil(n_trees / (n_threads * _MOST_TREES_A_TASK))
    size = math.ceil(n_trees / (n_threads * n_rounds))
    shares = [np.arange(first, n_trees, n_samples) for first in range(n_samples)]
    return [
        tuple(batch.tolist())
        for share in shares
        for batch in np.array_split(share, math.ceil(len(share) / size))
    ]


def _grow(
    draft: Draft[Forest], factors: Weights | None, seeds: list[list[int]], sample: Part
) -> tuple[list[Grown], Settings]:
    forest = draft.open()
    weights = (sample if factors is None else sample.weighed(factors[sample.targets])).weights
    examples = Examples(sample.table, sample.targets, forest._class_count, sample.weights, weights)
    if not examples.n_present:
        raise ValueError("One of the forest's samples has no row with weight. Raise sample_rows.")
    settings = forest._settings(examples, ties_by_seed=True)
    with nested():
        sampling = forest._plan_sampling(examples)
        return forest._grow_trees(examples, sampling, settings, seeds), settings


def _collect(
    forest: Forest, client: Any, tasks: dict[tuple[int, ...], Any], seeds: list[list[int]]
) -> list[Any]:
    """Fetch the trees as they are ready, and let the workers forget them."""
    members: list[Any] = [None] * len(seeds)
    batch_of = dict(zip(client.compute(list(tasks.values())), tasks, strict=True))
    with Job(None, cost=0, label="Growing trees", total=len(seeds), in_caller=True) as job:
        for future in as_finished(client, batch_of, job):
            grown, settings = future.result()
            for index, one in zip(batch_of.pop(future), grown, strict=True):
                members[index] = forest._new_member(one, settings, None, seeds[index][1])
                forest._report(index, "Grew")
                job.advance()
            future.release()
    return members
