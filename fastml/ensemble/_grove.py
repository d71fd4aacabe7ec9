"""The stored form of an ensemble's trees: what they share once, and their arrays end to end.

Storing each as an estimator of its own would take longer than writing a small tree's nodes.
"""

from dataclasses import dataclass
from itertools import chain
from operator import is_
from typing import Any, Self

import numpy as np

from fastml._core.threads import Job
from fastml.tree._packing import Packed, pack, unpack
from fastml.tree._single import DecisionTree
from fastml.tree._structure import Tree

# The trees that are packed together have about this many nodes, which stay in the cache.
_BUNDLE_NODES = 2**16
_SECONDS_A_NODE = 1e-8


@dataclass
class Grove:
    """Members that differ from the first only in their seeds, origins and trees."""

    first: DecisionTree
    seeds: list[int]
    origins: list[Any]
    bundles: list[Packed]

    @classmethod
    def of(cls, members: list[Any], n_jobs: int | None) -> Self | None:
        """Return the members' stored form, if they are alike enough to have one."""
        if len(members) < 2 or not isinstance(members[0], DecisionTree) or not _are_alike(members):
            return None
        first, *others = members
        trees = [member.tree_ for member in others]
        starts = np.cumsum([0] + [len(tree.words) for tree in trees])
        bundles: dict[int, list[Tree]] = {}
        for tree, number in zip(trees, (starts[:-1] // _BUNDLE_NODES).tolist(), strict=True):
            bundles.setdefault(number, []).append(tree)
        with Job(n_jobs, cost=starts[-1] * _SECONDS_A_NODE, label="Saving") as job:
            packed = job.map(pack, bundles.values())
        return cls(first, [m.random_state for m in others], [m._origin for m in others], packed)

    def members(self, n_jobs: int | None) -> list[Any]:
        first = self.first
        if not isinstance(first, DecisionTree) or any(type(s) is not int for s in self.seeds):
            raise ValueError("The ensemble is damaged: its members are not seeded trees.")
        cost = sum(np.size(bundle["right"]) for bundle in self.bundles) * _SECONDS_A_NODE
        with Job(n_jobs, cost=cost, label="Loading") as job:
            states = chain.from_iterable(job.map(unpack, self.bundles))
        shared, members = first._state(), [first]
        for seed, origin, state in zip(self.seeds, self.origins, states, strict=True):
            member, tree = object.__new__(type(first)), object.__new__(Tree)
            vars(tree).update(state)
            vars(member).update(shared, random_state=seed, _origin=origin, tree_=tree)
            member._check_trees()
            members.append(member)
        return members


def _are_alike(members: list[Any]) -> bool:
    first = members[0]
    names = first._state().keys()
    shared = names - {"random_state", "_origin", "tree_", "_learned"}
    values = [getattr(first, name) for name in shared]
    return "_origin" in names and all(
        type(member) is type(first)
        and (state := member._state()).keys() == names
        and all(map(is_, map(state.get, shared), values))
        and type(member.random_state) is int
        and member.tree_.schema is first.schema_
        and member.tree_.class_count == first.tree_.class_count
        and not member.tree_.extras()
        for member in members
    )
