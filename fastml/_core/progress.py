"""The progress bar of a long call."""

import os
import sys
from time import monotonic
from typing import Any

# A call that ends sooner shows nothing.
QUIET_SECONDS = 2.0


class Progress:
    """A bar that appears once the work has lasted a while, if someone is there to see it."""

    def __init__(self, label: str, total: int | None) -> None:
        self._label = label
        self._total = total
        self._due = monotonic() + QUIET_SECONDS
        self._bar: Any = None

    def show(self, done: int) -> None:
        """Bring the bar up to `done` units."""
        if monotonic() < self._due:
            return
        done = min(done, self._total or 0)  # The total may be an estimate.
        if self._bar is not None:
            self._bar.update(done - self._bar.n)
        elif _is_watched():
            self._bar = self._open(done)

    def close(self) -> None:
        """Take the bar off the screen."""
        if self._bar is not None:
            self._bar.close()

    def _open(self, done: int) -> Any:
        from tqdm import tqdm

        layout = "{l_bar}{bar}| {remaining} left" if self._total else "{desc}: {elapsed}"
        return tqdm(
            desc=self._label,
            total=self._total,
            initial=done,
            bar_format=layout,
            miniters=0,
            leave=False,
        )


def _is_watched() -> bool:
    if os.environ.get("FASTML_PROGRESS") == "0" or getattr(sys.stderr, "closed", True):
        return False
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel.")
    return in_notebook or sys.stderr.isatty()
