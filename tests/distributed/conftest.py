import dask
import pytest
from distributed import Client, LocalCluster


# A scheduler that outlived these tests would show as a leak in those that watch the heap.
@pytest.fixture(scope="module")
def client():
    """Two worker processes on this machine, each of which comes back if it is killed."""
    # On a busy machine, coming back can take longer than the 15 s after which Dask gives up.
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "120s"}),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            memory_limit="2GiB",
        ) as cluster,
        Client(cluster) as client,
    ):
        client.wait_for_workers(2, timeout=120)
        yield client
