"""The estimators under contract, small data for them, and ways to compare models."""

import importlib
import inspect
import io
import multiprocessing
import pickle
import pkgutil
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastml
from fastml._core.estimator import Classifier, Estimator, Regressor
from fastml._core.interop import takes_argument
from fastml._core.linear import LinearClassifier
from fastml._core.transformer import Transformer
from fastml.impute import SimpleImputer
from fastml.model_selection import KFold
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor

OUTPUT_METHODS = ("predict", "predict_proba", "decision_function", "transform")
# Given to every estimator that has the parameter.
QUICK_SETTINGS = {
    "shift": 1000.0,
    "random_state": 0,
    "n_estimators": 5,
    "voting": "soft",
    "min_categories": 128,
    "k": "all",
}
# What a wrapper is given to wrap, by the name of its parameter.
PARTS = {
    "steps": lambda: [
        ("fill", SimpleImputer(strategy="median")),
        ("tree", DecisionTreeRegressor()),
    ],
    "transformers": lambda: [("fill", SimpleImputer(), slice(None))],
    "transformer_list": lambda: [("fill", SimpleImputer())],
    "regressor": DecisionTreeRegressor,
}
# A search fits the same model whatever its folds say, as the contracts of its refit expect.
SEARCH = {
    "param_grid": {"max_depth": [None]},
    "param_distributions": {"max_depth": [None]},
    "n_iter": 1,
    "cv": 2,
}
HANG_SECONDS = 120


def public_estimators():
    """Map each exported estimator class to the name of the package that exports it."""
    found = {}
    for package in pkgutil.iter_modules(fastml.__path__):
        if not package.name.startswith("_"):
            module = importlib.import_module(f"fastml.{package.name}")
            for member in (getattr(module, name) for name in module.__all__):
                if isinstance(member, type) and takes_argument(getattr(member, "fit", len), "X"):
                    found[member] = package.name
    return found


PACKAGES = public_estimators()


def for_classes(condition=lambda cls: True):
    """Run a test with each matching exported class as `cls`."""
    return pytest.mark.parametrize("cls", list(filter(condition, PACKAGES)))


def for_estimators(condition=lambda cls: True):
    """Run a test with each matching model: a class, wrappers included, that learns y from X."""
    return for_classes(
        lambda cls: cls._traits.reads_values and hasattr(cls, "predict") and condition(cls)
    )


def for_transformers(condition=lambda cls: True):
    """Run a test with each matching transformer that learns from the values of X."""
    return for_classes(
        lambda cls: (
            cls._traits.reads_values
            and issubclass(cls, Transformer)
            and not hasattr(cls, "predict")
            and condition(cls)
        )
    )


every_class = for_classes()
every_transformer = for_transformers()
every_estimator = for_estimators()
every_classifier = for_estimators(lambda cls: issubclass(cls, Classifier))
every_regressor = for_estimators(lambda cls: issubclass(cls, Regressor))


def parameters_of(cls):
    return inspect.signature(cls).parameters


def reads_counts(cls):
    """Say whether the model's numbers are counts, presences or codes, and so have no units."""
    return "force_alpha" in parameters_of(cls)


def is_linear(cls):
    """Say whether the model multiplies columns by coefficients, and so rounds as products do."""
    return issubclass(cls, LinearClassifier) or "fit_intercept" in parameters_of(cls)


def converged(cls):
    """Return the settings that take an iterative solver all the way to its optimum."""
    return {"tol": 1e-12} if "C" in parameters_of(cls) else {}


def needs(cls, name):
    return (
        name in parameters_of(cls) and parameters_of(cls)[name].default is inspect.Parameter.empty
    )


def members_for(cls, settings):
    """Return trees for each of the parameters by which a wrapper takes its members."""
    tree = DecisionTreeClassifier if issubclass(cls, Classifier) else DecisionTreeRegressor
    return {
        "estimator": make(tree, **settings),
        "estimators": [
            ("deep", make(tree, **{"max_depth": 4} | settings)),
            ("shallow", tree(max_depth=2)),
        ],
        "cv": KFold(2),
        "final_estimator": tree(max_depth=4),
    }


def make(cls, **settings):
    """Build a quick, seeded estimator, with those of the `settings` that it has."""
    assert issubclass(cls, Estimator)
    settings = QUICK_SETTINGS | {name: part() for name, part in PARTS.items()} | settings
    if cls.__name__.endswith("SearchCV"):
        settings = SEARCH | settings | {"estimator": make(DecisionTreeRegressor, **settings)}
    if cls.__name__ == "AdaBoostClassifier":  # Five stumps cannot learn three classes.
        settings = {"estimator": DecisionTreeClassifier(max_depth=4)} | settings
    if "estimators" in parameters_of(cls) or needs(cls, "estimator"):
        settings = members_for(cls, settings) | settings
    return cls(**{name: settings[name] for name in settings.keys() & parameters_of(cls)})


def numeric_problem(cls, n_rows=240, n_columns=5):
    """Return X, y and query rows, in whole numbers that every dtype holds exactly.

    X has multiples of 4 and many zeros. Queries are odd, so none lies midway between two rows,
    where rounding could send it either way.
    """
    rng = np.random.default_rng(0)
    X = 4.0 * rng.integers(-8, 30, (n_rows, n_columns)).clip(0)
    y = X[:, 0] + X[:, 1] - X[:, 2] + rng.integers(0, 20, n_rows)
    if issubclass(cls, Classifier):
        y = np.digitize(y, [20, 90])
    return X, y, 2.0 * rng.integers(0, 58, (100, n_columns)) + 1


def mixed_problem(cls, n_rows=240):
    """Return a frame with every kind of column and gaps where they are allowed, and y."""
    X, y, _ = numeric_problem(cls, n_rows)
    frame = pd.DataFrame(
        {
            "length": X[:, 0],
            "colour": np.array(["red", "blue", "green", None])[(X[:, 1] // 32).astype(int)],
            "day": np.datetime64("2020-01-01", "us") + X[:, 2].astype("timedelta64[D]"),
            "open": X[:, 3] > 40,
            "count": X[:, 4].astype(int),
        }
    )
    if cls._traits.missing:
        frame.loc[::7, "length"] = np.nan
    return frame, y


def outputs(model, X):
    return {name: getattr(model, name)(X) for name in OUTPUT_METHODS if hasattr(model, name)}


def assert_identical(found, expected):
    assert found.keys() == expected.keys()
    for name in expected:
        assert_array_equal(found[name], expected[name], err_msg=name, strict=True)


def assert_close(found, expected, atol=1e-9):
    assert found.keys() == expected.keys()
    for name in expected:
        assert_allclose(found[name], expected[name], rtol=1e-9, atol=atol, err_msg=name)


def take_apart(model):
    """Pickle a model without its arrays. Return the pickle, the arrays, and every type met."""
    arrays, types = [], set()

    class Pickler(pickle.Pickler):
        def persistent_id(self, part):
            types.add(type(part))
            if isinstance(part, np.ndarray | np.generic):
                arrays.append(part)
                return len(arrays) - 1
            return None

        def reducer_override(self, part):
            """Take a fitted model as it is, even with a parameter that it would not save."""
            return object.__reduce_ex__(part, 4) if isinstance(part, Estimator) else NotImplemented

    pickler = Pickler(stream := io.BytesIO())
    pickler.fast = True  # No memo: equal models give equal bytes, whichever objects they share.
    pickler.dump(model)
    return stream.getvalue(), arrays, types


def put_together(skeleton, arrays):
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, index):
            return arrays[index].copy()

    return Unpickler(io.BytesIO(skeleton)).load()


def fingerprint(model):
    """Return a value that is equal for models whose state has the same bits."""
    if hasattr(model, "cv_results_"):  # A search also records how long it took.
        state, model = vars(model), object.__new__(type(model))
        vars(model).update(state)
        model.cv_results_ = {k: v for k, v in model.cv_results_.items() if "_time" not in k}
        model.refit_time_ = None
    skeleton, arrays, _ = take_apart(model)
    return skeleton, [
        (array.dtype, array.shape, array.tolist() if array.dtype.hasobject else array.tobytes())
        for array in arrays
    ]


def assert_passes_in_fork(check):
    """Run `check` in a child process, where a crash or a hang is only a failed test."""
    child = multiprocessing.get_context("fork").Process(target=check)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
        child.start()
    child.join(HANG_SECONDS)
    exit_code = child.exitcode
    child.kill()
    assert exit_code == 0
