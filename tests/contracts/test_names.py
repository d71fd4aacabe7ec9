"""Where scikit-learn has the class, we have its names and pass its checks."""

import importlib.util
import inspect
import re
from operator import attrgetter
from pathlib import Path

import pytest
from sklearn.utils.estimator_checks import check_estimator

from .support import PACKAGES, every_class, for_classes, make, mixed_problem, parameters_of

FORESTS = ("RandomForestClassifier", "RandomForestRegressor")
BAGS = (*FORESTS, "BaggingClassifier", "BaggingRegressor")
MACHINES = ("SVC", "SVR")
NEIGHBOURS = ("KNeighborsClassifier", "KNeighborsRegressor")
ENCODERS = ("OneHotEncoder", "OrdinalEncoder")
CODED = ("CategoricalNB",)
# The reasons are in docs/differences.md.
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": (
        *BAGS,
        *NEIGHBOURS,
        *MACHINES,
        *ENCODERS,
        *CODED,
    ),
    "check_classifiers_one_label_sample_weights": CODED,
    "check_sample_weight_equivalence_on_sparse_data": BAGS + NEIGHBOURS + MACHINES,
    "check_estimators_overwrite_params": ("Pipeline", "FeatureUnion"),
}
FUNCTION_PACKAGES = [
    "compose",
    "feature_selection",
    "inspection",
    "metrics",
    "model_selection",
    "pipeline",
    "tree",
]
# An argument that scikit-learn keeps for its own ensembles, and tells users to leave alone.
INTERNAL_ARGUMENTS = {"check_input"}
# Callbacks, and routing for arguments that are only hints or switches.
ABSENT_METHODS = {
    "set_callbacks",
    "set_inverse_transform_request",
    "set_predict_request",
    "set_transform_request",
}
# scikit-learn's encoder of multilabel targets, which are refused.
ABSENT_ATTRIBUTES = {"label_binarizer_"}


def namesake(cls):
    package = f"sklearn.{PACKAGES[cls]}"
    if importlib.util.find_spec(package) is None:
        return None
    return getattr(importlib.import_module(package), cls.__name__, None)


every_namesake = for_classes(namesake)


def assert_takes_the_same_arguments(ours, theirs):
    ours, theirs = (inspect.signature(function).parameters for function in (ours, theirs))
    shared = [theirs[name] for name in theirs if name not in INTERNAL_ARGUMENTS]
    for position, parameter in enumerate(shared):
        if parameter.kind is not parameter.VAR_KEYWORD:
            assert parameter.name in ours
            # A function stands for fastml's own of that name.
            show = attrgetter("__name__") if inspect.isfunction(parameter.default) else repr
            assert show(ours[parameter.name].default) == show(parameter.default), parameter.name
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            assert list(ours)[position] == parameter.name
            assert ours[parameter.name].kind is parameter.kind, parameter.name


def positional(parameters):
    return [name for name, p in parameters.items() if p.kind is p.POSITIONAL_OR_KEYWORD]


def test_estimators_are_found():
    assert PACKAGES


@every_class
@pytest.mark.filterwarnings("ignore:Estimator .* does not inherit from")
@pytest.mark.filterwarnings("ignore:No features were selected")  # some checks' y is noise
def test_scikit_learns_checks_pass_except_the_documented_ones(cls):
    results = check_estimator(make(cls), on_fail=None, on_skip=None)
    failures = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    expected = {check for check, names in EXPECTED_FAILURES.items() if cls.__name__ in names}
    if unexpected := sorted(failures.keys() - expected):
        raise ExceptionGroup(", ".join(unexpected), [failures[check] for check in unexpected])
    assert failures.keys() == expected


def test_the_manual_lists_exactly_the_expected_failures():
    page = Path(__file__).parents[2] / "docs" / "differences.md"
    rows = [line.split("|") for line in page.read_text("utf-8").splitlines() if line[:1] == "|"]
    documented = {
        (check, name)
        for row in rows
        for name in re.findall(r"`(\w+)`", row[1])
        for check in re.findall(r"`(check_\w+)`", row[-2])
    }
    assert documented == {
        (check, name) for check, names in EXPECTED_FAILURES.items() for name in names
    }


@every_namesake
def test_parameters_and_defaults_are_scikit_learns(cls):
    assert_takes_the_same_arguments(cls, namesake(cls))


@pytest.mark.parametrize("package", FUNCTION_PACKAGES)
def test_functions_and_splitters_take_scikit_learns_arguments(package):
    ours, theirs = (importlib.import_module(f"{top}.{package}") for top in ("fastml", "sklearn"))
    for name in ours.__all__:
        if hasattr(theirs, name) and not hasattr(getattr(ours, name), "fit"):
            wanted = inspect.signature(getattr(theirs, name)).parameters
            taken = inspect.signature(getattr(ours, name)).parameters
            assert positional(taken)[: len(positional(wanted))] == positional(wanted), name
            assert {key for key, p in wanted.items() if p.kind is p.KEYWORD_ONLY} <= set(taken), (
                name
            )


@every_namesake
@pytest.mark.filterwarnings("ignore:Attribute `prob[AB]_` was deprecated")
def test_methods_and_fitted_attributes_are_scikit_learns(cls):
    frame, y = mixed_problem(cls)
    frame = frame[["open", "count"]].astype(float)
    ours = make(cls).fit(frame, y)
    shared = {name: getattr(ours, name) for name in parameters_of(namesake(cls))}
    theirs = namesake(cls)(**shared).fit(frame, y)
    public = [name for name in dir(theirs) if name[0] != "_" and hasattr(theirs, name)]
    public = [name for name in public if name not in ABSENT_METHODS | ABSENT_ATTRIBUTES]
    methods = [name for name in public if inspect.isroutine(getattr(theirs, name))]
    attributes = [name for name in public if name.endswith("_")]
    assert [name for name in methods + attributes if not hasattr(ours, name)] == []
    for name in methods:
        if not name.endswith("_request"):
            assert_takes_the_same_arguments(getattr(ours, name), getattr(theirs, name))
