"""Refuse text that was not meant as categories: numbers, dates, identifiers and stray spaces."""

import re
from typing import Any

import numpy as np

from fastml._core.values import Array, quote

# Text is an identifier when this many rows hold this share of distinct values. With fewer rows,
# honest categories are often all different.
IDENTIFIER_ROWS = 200
IDENTIFIER_SHARE = 0.9

_SIGN = r"[-+\u2212\u2013]"
_CURRENCY = r"(?:[A-Z]{0,2}[$\u00a2-\u00a5\u20a0-\u20bf]|USD|EUR|GBP|CHF|JPY|CNY|INR|kr\.?)"
_DIGITS = r"(?:\d+(?:[.,'\u2019_\s]\d{2,3}){0,8}(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?"
_UNIT = r"(?:[%\u2030]|\u00b0[CF]?|[kcm]?[gml]|lbs?|oz|ft|mi|mph|km/h|m?s|min|h|kWh?|[kMG]B)"
_NUMBER = (
    rf"[(<>]?\s?{_SIGN}?\s?(?:{_CURRENCY}\s?{_SIGN}?)?\(?{_DIGITS}"
    rf"\s?(?:{_UNIT}|{_CURRENCY})?[-)]?"
)
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_CALENDAR = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?|(?:19|20)\d\d-(?:0\d|1[012])"
    rf"|(?:[A-Z][a-z]{{2,8}},? )?(?:{_DAY}[- /]?{_MONTH}|{_MONTH}[- ]{_DAY}),?[- /]?\d\d(?:\d\d)?"
)
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm])?(?: ?[A-Z]{1,4})?(?: ?[-+][\d:]{2,5})?"
# What people and spreadsheets write in a gap is evidence neither way.
_GAP = r"(?i:[-?.\u2013\u2014]*|#?n[/.]?a\.?|nan|nat|null|none|missing|unknown|\\N|#[a-z/0]+[!?])"
_FORMS = (
    rf"\s*+['\"]?(?:(?P<dates>(?:{_CALENDAR})(?:(?:T|,? ){_CLOCK})?|{_CLOCK})"
    rf"|(?P<numbers>{_NUMBER})|(?P<gaps>{_GAP}))['\"]?\s*+"
)

_REMEDIES = {
    "numbers": "Convert it to numbers (pandas.read_csv takes decimal=, thousands= and na_values=)",
    "dates": "Convert it to dates (pandas.to_datetime, or str.to_datetime in polars)",
}
_OR_DECLARE = (
    "If categories are meant, give it a categorical dtype or name it in categorical_features."
)


def doubt_about(levels: Array, counts: Array, what: str) -> str:
    """Return why a model must refuse a text column, given its levels' row counts, or else ""."""
    match = re.compile(_FORMS).fullmatch
    n_rows = counts.sum()
    # If the commonest levels are words and fill half of the rows, the rest cannot outvote them.
    by_count = np.argsort(-counts)
    commonest = by_count[: np.searchsorted(counts[by_count].cumsum(), n_rows / 2) + 1]
    if any(map(match, map(str, levels[commonest]))):
        found = map(match, map(str, levels))
        forms = np.array([form.lastgroup if form else "words" for form in found])
        for form in _REMEDIES:
            if counts[forms == form].sum() * 2 > counts[forms != "gaps"].sum():
                return _describe(levels, forms == form, form, what)
    if n_rows >= IDENTIFIER_ROWS and len(levels) >= IDENTIFIER_SHARE * n_rows:
        return (
            f"{what} is text that is nearly all unique ({len(levels):,} values in {n_rows:,} rows: "
            f"{quote(levels, 3)}), so a model could only memorise it. Drop it, or derive features "
            f"from it. {_OR_DECLARE}"
        )
    return _stray_spaces(levels.tolist(), what)


def require_split(labels: list[str] | None) -> None:
    """Refuse a file that was read with the wrong separator, and so has become one column."""
    if labels and len(labels) == 1 and (found := re.search(r"([;\t|]).*\1", labels[0])):
        raise ValueError(
            f"X has one column, named {quote(labels)}, so its file seems not to have been split. "
            f"Read it with sep={found[1]!r}, or rename the column."
        )


def odd_values(values: Array) -> list[Any]:
    """Return the values that are not plain numbers, or all of them if none stands out."""
    return [value for value in values.tolist() if not _is_plain_number(value)] or list(values)


def _describe(levels: Array, fitting: Array, form: str, what: str) -> str:
    examples = quote(odd_values(levels[fitting]), 3)
    others = "" if fitting.all() else f" Its other values are {quote(levels[~fitting])}."
    return (
        f"{what} is text, but holds mostly {form}, such as {examples}.{others} "
        f"{_REMEDIES[form]}. {_OR_DECLARE}"
    )


def _stray_spaces(levels: list[Any], what: str) -> str:
    first_spelling: dict[str, str] = {}
    for level in levels:
        if type(level) is str and first_spelling.setdefault(level.strip(), level) != level:
            return (
                f"{what} has values that differ only in the spaces around them, such as "
                f"{quote([first_spelling[level.strip()], level])}. Remove the spaces (str.strip in "
                f"pandas, str.strip_chars in polars). {_OR_DECLARE}"
            )
    return ""


def _is_plain_number(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True
