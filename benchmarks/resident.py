"""The most memory that this process has had resident, on Linux."""

import re
from pathlib import Path


def reset_peak() -> None:
    """Lower the peak to the present size."""
    Path("/proc/self/clear_refs").write_text("5")


def peak_resident() -> int:
    (kib,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return 1024 * int(kib)
