"""Compiled kernels: arrays in, arrays out, without the GIL.

Each CPU level has a folder that holds its build of every kernel. Import adds one of them to this
package's search path, so `fastml._kernels.NAME` is the build for `CPU_LEVEL`.
"""

import os
from importlib.util import find_spec

if find_spec(f"{__name__}.cpu") is None:
    raise ImportError(
        f"fastml was imported from {os.path.dirname(os.path.dirname(__file__))}, a source folder "
        "with no compiled kernels. Run `pip install .` in the checkout, then start Python in "
        "another directory. To work inside the checkout, run `make dev` and use .venv/bin/python."
    )

from fastml._kernels import cpu

LEVELS = ("baseline", "avx2", "avx512")


def available_levels() -> list[str]:
    """Return the levels that were built and that this CPU can run, lowest first."""
    return [level for level in cpu.supported_levels() if find_spec(f"{__name__}.{level}")]


def _choose_level() -> str:
    ceiling = os.environ.get("FASTML_CPU") or LEVELS[-1]
    if ceiling not in LEVELS:
        raise ValueError(f"FASTML_CPU must be one of {', '.join(LEVELS)}; got {ceiling!r}.")
    allowed = LEVELS[: LEVELS.index(ceiling) + 1]
    levels = [level for level in available_levels() if level in allowed]
    if not levels:
        raise ImportError(
            f"This build of fastml has no kernels that this CPU can run at or below {ceiling}. "
            "Reinstall it without the cpu_levels build option."
        )
    return levels[-1]


CPU_LEVEL = _choose_level()
# An editable install keeps compiled modules in its build folder, so start from one of them.
__path__.append(os.path.join(os.path.dirname(cpu.__file__), CPU_LEVEL))
