import subprocess
import sys

import pytest
from hypothesis import HealthCheck, settings

from benchmarks import DATA_FOLDER

settings.register_profile(
    "quick",
    max_examples=50,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
# For a longer search on new inputs: pytest --hypothesis-profile=thorough
settings.register_profile(
    "thorough", settings.get_profile("quick"), max_examples=2000, derandomize=False
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data_folder():
    """The folder of real tables and textbook answers, which FASTML_DATA names."""
    if not DATA_FOLDER.is_dir():
        pytest.skip(f"no data in {DATA_FOLDER}; set FASTML_DATA")
    return DATA_FOLDER


@pytest.fixture(scope="session")
def run_python():
    """Run code in a new interpreter, and return the finished process."""

    def run(code, *, flags=(), cwd=None):
        command = [sys.executable, *flags, "-c", code]
        return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=300)

    return run
