"""The asv suite: our time, peak memory and score on each main and extra workload."""

from mmap import PAGESIZE

from benchmarks.measure import footprint_of
from benchmarks.workload import OURS
from benchmarks.workloads import GROUPS, WORKLOADS


class Workloads:
    params = [workload.name for workload in GROUPS["main"] + GROUPS["extra"]]
    param_names = ["workload"]
    timeout = 600

    def setup(self, workload: str) -> None:
        try:
            self.trial = WORKLOADS[workload].contenders[OURS]()
        except FileNotFoundError as error:
            raise NotImplementedError(error) from error  # How asv is told to skip.

    def time_call(self, workload: str) -> None:
        self.trial.run()

    # asv's own peakmem would mostly measure the making of the table.
    def track_peak_memory(self, workload: str) -> int:
        # One zero would flatten the summary graph, which is a geometric mean.
        return max(footprint_of(self.trial).peak, PAGESIZE)

    def track_score(self, workload: str) -> float:
        return self.trial.score(self.trial.run())

    time_call.pretty_name = "Time"
    track_peak_memory.pretty_name = "Peak memory"
    track_score.pretty_name = "Score"
    track_peak_memory.unit = "bytes"
    track_score.unit = "held-out score"
