"""Dates and durations as float64 days.

Whole days and the rest are converted apart, so an instant has the same bits in every unit.
"""

from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

_TICKS_A_DAY = {"s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
_EPOCH = datetime(1970, 1, 1)
_EPOCH_UTC = _EPOCH.replace(tzinfo=UTC)


def days_of_array(times: NDArray[Any]) -> NDArray[np.float64]:
    """Convert datetime64 to days since 1970, or timedelta64 to days. NaT becomes NaN."""
    unit, _ = np.datetime_data(times.dtype)
    if unit not in _TICKS_A_DAY:
        unit = "ns" if unit in ("ps", "fs", "as") else "s"
    ticks = times.astype(f"{times.dtype.kind}8[{unit}]", copy=False).view(np.int64)
    whole, rest = np.divmod(ticks, _TICKS_A_DAY[unit])
    return np.where(np.isnat(times), np.nan, whole + rest / _TICKS_A_DAY[unit])


def days_of_object(time: Any) -> float:
    """Convert one date, time stamp or duration. A time with no zone counts as UTC."""
    if isinstance(time, np.generic):
        return float(days_of_array(np.array([time]))[0])
    if isinstance(time, datetime):
        time = time - (_EPOCH if time.utcoffset() is None else _EPOCH_UTC)
    elif isinstance(time, date):
        time = time - _EPOCH.date()
    span: timedelta = time
    nanoseconds: int = getattr(span, "nanoseconds", 0)  # only pandas keeps them
    rest = span.seconds * 10**9 + span.microseconds * 10**3 + nanoseconds
    return span.days + rest / _TICKS_A_DAY["ns"]


def format_days(days: ArrayLike) -> NDArray[np.str_]:
    """Write days since 1970 as ISO dates in UTC, to the millisecond, with no trailing zeros."""
    ticks = np.rint(np.asarray(days, dtype=np.float64) * _TICKS_A_DAY["ms"])
    return np.datetime_as_string(ticks.astype("datetime64[ms]"), unit="auto")
