"""Fit the member of one round of boosting, and find what it makes of the training rows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from fastml._core.threads import Job
from fastml._core.values import Floats
from fastml._core.weights import Weights
from fastml.ensemble._copies import Lesson
from fastml.ensemble._nursery import Nursery
from fastml.tree._descent import Descent

# Takes the rows' weights, or how often each was drawn, and a seed. Returns a fitted member, and
# its output for each row: a number, or a position among the classes.
Round = Callable[[Weights, int], tuple[Any, Floats]]


@contextmanager
def tree_rounds(
    template: Any, lesson: Lesson, are_drawn: bool, n_jobs: int | None
) -> Iterator[Round]:
    """Grow each round's tree on one ranking of the table."""
    nursery = Nursery(template, lesson, ties_by_seed=False)
    table, n_present = nursery.table, lesson.n_present
    with Job(n_jobs, cost=nursery.cost(1)) as job:
        training = nursery.train(job)
        outputs = training.prepare_rounds()

        def grow(weights: Weights, seed: int) -> tuple[Any, Floats]:
            tree = training.grow_together(nursery.weigh_classes(weights), seed, are_drawn=are_drawn)
            member = nursery.adopt(tree, seed)
            if tree.leaf_counts.sum() == n_present and not nursery.settings.ccp_alpha:
                return member, outputs
            if tree.class_count:
                return member, Descent([tree]).likeliest(table, n_jobs).astype(np.float64)
            return member, Descent([tree]).mean_values(table, n_jobs)[:, 0]

        yield grow
