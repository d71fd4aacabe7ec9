"""Time fits on a local Dask cluster: beyond its memory, and with two workers against one."""

import argparse
import logging
import tempfile
import time
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
from distributed import Client, wait

from benchmarks.report import print_header, print_row, ratio
from benchmarks.resident import peak_resident, reset_peak
from fastml import clone, distributed
from fastml.discriminant_analysis import LinearDiscriminantAnalysis
from fastml.ensemble import RandomForestClassifier
from fastml.linear_model import LinearRegression, LogisticRegression

COLUMNS = [f"x{index}" for index in range(20)]
PARTITION_ROWS = 100_000
PARTITION_BYTES = PARTITION_ROWS * 8 * (len(COLUMNS) + 1)
N_WORKERS, TIMES_THE_MEMORY = 2, 4
REPEATS = 3


def partition(seed: int, n_rows: int = PARTITION_ROWS) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    X = rng.random((len(COLUMNS), n_rows)).T - 0.5
    odds = 8 * (X[:, 0] + X[:, 1]) + 20 * X[:, 2] * X[:, 3]
    return pd.DataFrame(X, columns=COLUMNS).assign(y=(odds > rng.logistic(size=n_rows)) * 1)


def local_cluster(n_workers: int, memory_limit: int | None = None) -> Client:
    client = Client(
        n_workers=n_workers,
        threads_per_worker=1,
        memory_limit=memory_limit,
        host="127.0.0.1",
        dashboard_address=None,
        silence_logs=logging.ERROR,
    )
    client.run(_load_libraries)
    return client


def print_beyond_memory(megabytes: int) -> None:
    n_partitions = -(-TIMES_THE_MEMORY * N_WORKERS * megabytes * 10**6 // PARTITION_BYTES)
    print(
        f"{n_partitions * PARTITION_ROWS:,} rows, {n_partitions * PARTITION_BYTES / 1e6:,.0f} MB, "
        f"on {N_WORKERS} workers of {megabytes} MB\n"
    )
    models = (
        LinearRegression(),
        LinearDiscriminantAnalysis(),
        LogisticRegression(),
        RandomForestClassifier(random_state=0),
    )
    test = partition(n_partitions)
    with (
        tempfile.TemporaryDirectory() as folder,
        local_cluster(N_WORKERS, megabytes * 10**6) as client,
    ):
        wait(client.map(partial(_write, Path(folder)), range(n_partitions)))
        table = dd.read_parquet(folder)
        print_header("model", "seconds", "peak of a worker, MB", "held-out score", "workers lost")
        for model in models:
            workers = set(client.run(reset_peak))
            seconds = _seconds(distributed.fit, model, table[COLUMNS], table["y"])
            score, lost = model.score(test[COLUMNS], test["y"]), workers - set(client.nthreads())
            peak = max(client.run(peak_resident).values()) / 1e6
            cells = f"{seconds:.1f}", f"{peak:.0f}", f"{score:.3f}", str(len(lost))
            print_row(type(model).__name__, *cells)


def print_speed_up(n_rows: int, n_trees: int) -> None:
    forest, rows = RandomForestClassifier(n_trees, random_state=0), partition(0, n_rows)
    X, y = rows[COLUMNS], rows["y"]
    spread, shared = [], []
    for n_workers in 1, 2:
        with local_cluster(n_workers):
            table = dd.from_map(partial(partition, n_rows=n_rows // 4), range(4)).persist()
            wait(table)
            spread.append(
                _least_seconds(distributed.fit, clone(forest), table[COLUMNS], table["y"])
            )
            with joblib.parallel_config(backend="dask"):
                shared.append(_least_seconds(clone(forest).fit, X, y))
    here = _least_seconds(clone(forest).set_params(n_jobs=1).fit, X, y)
    print(
        f"\n{n_trees} trees on {n_rows:,} rows; one thread without a cluster takes {here:.2f} s\n"
    )
    print_header("route", "one worker, s", "two, s", "speed-up", "against no cluster")
    for name, (one, two) in {"distributed.fit": spread, "joblib back end": shared}.items():
        print_row(name, f"{one:.2f}", f"{two:.2f}", ratio(one / two), ratio(here / two))


def _load_libraries() -> None:
    """Keep a worker's imports out of the timings."""
    rows = partition(0, 100)
    for model in RandomForestClassifier(2), LogisticRegression():
        model.fit(rows[COLUMNS], rows["y"])


def _write(folder: Path, seed: int) -> None:
    path = folder / f"{seed:05}.parquet"
    partition(seed).to_parquet(path, compression=None, use_dictionary=False)


def _seconds(call, *arguments) -> float:
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def _least_seconds(call, *arguments) -> float:
    return min(_seconds(call, *arguments) for _ in range(REPEATS))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("--skip", choices=["memory", "speed-up"])
    parser.add_argument("--megabytes", type=int, default=500, help="each worker's memory limit")
    parser.add_argument("--rows", type=int, default=160_000, help="the table for the speed-up")
    parser.add_argument("--trees", type=int, default=48)
    arguments = parser.parse_args()
    if arguments.skip != "memory":
        print_beyond_memory(arguments.megabytes)
    if arguments.skip != "speed-up":
        print_speed_up(arguments.rows, arguments.trees)


if __name__ == "__main__":
    main()
