import numpy as np
import pandas as pd
import pytest

from fastml._core.errors import InvalidParameterError
from fastml._core.parameters import (
    CATEGORICAL_FEATURES,
    N_JOBS,
    RANDOM_STATE,
    Boolean,
    Choice,
    Instance,
    Integer,
    Real,
)


@pytest.mark.parametrize(
    ("rule", "good", "bad", "allowed"),
    [
        (Integer(1), [1, np.uint8(3), 10**30], [0, 1.0, True, "1", None], "an integer >= 1"),
        (Integer(1, 3), [1, 3], [0, 4], "an integer from 1 to 3"),
        (Real(0), [0, 1e300, np.float32(2)], [-1e-300, np.inf, True], "a float in [0, inf)"),
        (Real(0, np.inf, closed="right"), [np.inf], [0], "a float in (0, inf]"),
        (Real(0, 1), [0, 1], [1.1], "a float in [0, 1]"),
        (Real(0, 1, closed="left"), [0], [1], "a float in [0, 1)"),
        (Real(0, 1, closed="neither"), [0.5], [0, 1], "a float in (0, 1)"),
        (Choice("a", "b", None), [np.str_("a"), None], ["c", ["a"]], "'a', 'b' or None"),
        (Boolean(), [True, np.False_], [0, "True", None], "True or False"),
        (Instance(dict) | Choice(None), [{}, None], [[]], "a dict or None"),
        (
            Integer(2) | Real(0, 1, closed="right") | Choice("sqrt"),
            [2, 1.0, "sqrt"],
            [1, 2.0],
            "an integer >= 2, a float in (0, 1] or 'sqrt'",
        ),
        (N_JOBS, [None, -2, np.int64(7)], [0, 1.0, True], "a non-zero integer or None"),
        (
            RANDOM_STATE,
            [None, 0, np.random.RandomState(0), np.random.default_rng(0)],
            [-1, 0.5],
            "an integer >= 0, a RandomState, a Generator or None",
        ),
        (
            CATEGORICAL_FEATURES,
            [None, [], ("a",), np.array([True]), pd.Index(["a"]), range(2)],
            ["a", 0, {"a": 1}, np.array(1)],
            "a list (of column names, positions or booleans), 'from_dtype' or None",
        ),
    ],
)
def test_a_rule_refuses_with_the_name_the_value_and_what_is_allowed(rule, good, bad, allowed):
    for value in good:
        rule.check("depth", value)
    for value in [*bad, np.nan, 1j, np.ones((1, 2))]:
        with pytest.raises(InvalidParameterError) as raised:
            rule.check("depth", value)
        assert str(raised.value) == f"depth must be {allowed}; got {value!r}."
