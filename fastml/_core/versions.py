"""A description of the installation, for bug reports."""

import platform

from fastml._core.budget import thread_budget
from fastml._kernels import CPU_LEVEL, available_levels

_REQUIRED = ("fastml", "numpy", "scipy", "narwhals", "joblib", "threadpoolctl", "tqdm")
_OPTIONAL = ("pandas", "polars", "pyarrow", "scikit-learn")


def show_versions() -> None:
    """Print the platform, the CPU level and threads in use, and the versions of packages."""
    facts = {
        "Python": platform.python_version(),
        "platform": platform.platform(),
        "CPU level": f"{CPU_LEVEL} (available: {', '.join(available_levels())})",
        "threads": thread_budget(),
        **{package: _version(package) for package in _REQUIRED + _OPTIONAL},
    }
    width = max(map(len, facts))
    for name, value in facts.items():
        print(f"{name:>{width}}: {value}")


def _version(package: str) -> str:
    from importlib import metadata  # Slow to import.

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"
