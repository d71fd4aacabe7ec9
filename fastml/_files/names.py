"""Everything that a model file may name. Loading imports and builds nothing else."""

import pkgutil
import sys
from functools import cache
from importlib import import_module
from typing import Any

import fastml

# The private classes and functions that fitted state may hold, and their modules. Files have only
# the name, so a part may move.
PARTS = {
    "Features": "_core.features",
    "Indicators": "_core.indicators",
    "Moments": "_core.moments",
    "Schema": "_core.schema",
    "Spread": "_core.spread",
    "Scatter": "discriminant_analysis._linear",
    "Origin": "ensemble._bagged_trees",
    "Draw": "ensemble._bootstrap",
    "Sampling": "ensemble._bootstrap",
    "Grove": "ensemble._grove",
    "Gaps": "impute",
    "Factor": "linear_model._factor",
    "FittedRows": "linear_model._inference",
    "Step": "feature_selection._stepwise",
    "NaturalSplines": "inference._bases",
    "Polynomials": "inference._bases",
    "Splines": "inference._bases",
    "Standard": "inference._bases",
    "Coding": "inference._coding",
    "Piece": "inference._coding",
    "Call": "inference._expressions",
    "Constant": "inference._expressions",
    "Transform": "inference._expressions",
    "Variable": "inference._expressions",
    "FormulaClassifier": "inference._logit",
    "FormulaRegressor": "inference._ols",
    "Formula": "inference._parsing",
    "Operand": "inference._parsing",
    "Likelihood": "linear_model._likelihood",
    "Scorer": "metrics._scorers",
    "_expected_cost": "metrics._scorers",
    "own_score": "metrics._scorers",
    "Space": "metrics._space",
    "GivenSplits": "model_selection._folds",
    "ColumnStatistics": "naive_bayes._columns",
    "TermCounts": "naive_bayes._counts",
    "LevelCounts": "naive_bayes._levels",
    "Normals": "naive_bayes._normals",
    "Index": "neighbors._index",
    "Kernel": "svm._kernel",
    "Tree": "tree._structure",
}
# The packages whose exported functions only compute, and so may be named as well as their classes.
_FUNCTION_PACKAGES = ("feature_selection", "metrics")

FOREIGN = {
    "builtins": "bool float int object str",
    "numpy": """
        abs absolute arccos arccosh arcsin arcsinh arctan arctanh argmax argmin array asarray cbrt
        ceil clip cos cosh deg2rad exp exp2 expm1 floor isfinite isnan log log10 log1p log2 max
        maximum mean median min minimum nan_to_num negative power rad2deg ravel reciprocal rint
        round sign sin sinh sqrt square std sum tan tanh trunc var
        bool datetime64 float16 float32 float64 floating int8 int16 int32 int64 integer number
        object_ str_ timedelta64 uint8 uint16 uint32 uint64
    """,
    "numpy.random": "MT19937 PCG64 PCG64DXSM Philox SFC64",
    "pandas": "NA",
    "scipy.sparse": "csc_array csc_matrix csr_array csr_matrix",
    "scipy.special": "expit logit",
    "scipy.stats": """
        bernoulli beta binom expon gamma geom halfnorm lognorm loguniform norm poisson randint
        reciprocal triang truncnorm uniform
    """,
}


def name_of(thing: Any) -> str | None:
    """Return the name under which a file stores a class, function or constant, if it has one."""
    home, own_name = str(getattr(thing, "__module__", "")), getattr(thing, "__name__", None)
    if home.startswith("fastml."):
        package = home.split(".")[1]
        names = [f"fastml.{own_name}", f"fastml.{package}.{own_name}"]
        return next((name for name in names if _find(name) is thing), None)
    for module, members in FOREIGN.items():
        for member in members.split() if module in sys.modules else ():
            if getattr(sys.modules[module], member) is thing:
                return f"{module}.{member}"
    return None


def look_up(name: str) -> Any:
    """Return what a file's name stands for."""
    if (thing := _find(name)) is None:
        raise ValueError(f"It names {name!r}, which a model file may not hold.")
    return thing


@cache
def _find(name: str) -> Any:
    module, _, member = name.rpartition(".")
    if module == "fastml" and member in PARTS:
        return getattr(import_module(f"fastml.{PARTS[member]}"), member)
    if member in FOREIGN.get(module, "").split():
        return getattr(import_module(module), member)
    if module in _public_packages() and member in (package := import_module(module)).__all__:
        thing = getattr(package, member)
        if isinstance(thing, type) or module.endswith(_FUNCTION_PACKAGES):
            return thing
    return None


@cache
def _public_packages() -> frozenset[str]:
    names = (package.name for package in pkgutil.iter_modules(fastml.__path__))
    return frozenset(f"fastml.{name}" for name in names if not name.startswith("_"))
