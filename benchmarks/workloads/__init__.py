"""Every workload, by group. Each module here covers one area, and has a list for each group."""

import pkgutil
from importlib import import_module

from benchmarks.workload import Workload

_AREAS = [import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]

GROUPS: dict[str, list[Workload]] = {
    "main": [workload for area in _AREAS for workload in area.MAIN],
    "extra": [workload for area in _AREAS for workload in area.EXTRA],
    "large": [workload for area in _AREAS for workload in area.LARGE],
}
WORKLOADS = {workload.name: workload for group in GROUPS.values() for workload in group}
