"""What scikit-learn's tools ask of an estimator, in scikit-learn's own classes.

Only its callers reach these functions, so by then it is already imported.
"""

import inspect
import sys
from collections.abc import Mapping
from typing import Any

# For each method, whether it wants each piece of metadata, or the name under which it does.
Requests = Mapping[str, Mapping[str, bool | str | None]]

_ROUTED_METHODS = ("fit", "partial_fit", "score")


def tags(estimator_type: str | None, *, missing: bool, sparse: bool) -> Any:
    """Return the `Tags` of an estimator."""
    from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags

    return Tags(
        estimator_type=estimator_type,
        target_tags=TargetTags(required=estimator_type is not None),
        classifier_tags=ClassifierTags() if estimator_type == "classifier" else None,
        regressor_tags=RegressorTags() if estimator_type == "regressor" else None,
        input_tags=InputTags(allow_nan=missing, sparse=sparse),
    )


def transformer_tags(dtypes: list[str]) -> Any:
    """Return the `TransformerTags` of a transformer whose output keeps these dtypes."""
    from sklearn.utils import TransformerTags

    return TransformerTags(preserves_dtype=dtypes)


def setting(name: str, default: Any) -> Any:
    """Return one of scikit-learn's global settings, which nobody can change without loading it."""
    sklearn = sys.modules.get("sklearn")
    return default if sklearn is None else sklearn.get_config().get(name, default)


def metadata_request(owner: type, requests: Requests) -> Any:
    """Return a `MetadataRequest` that asks for weights, except where `requests` says otherwise."""
    from sklearn.utils.metadata_routing import MetadataRequest

    routing = MetadataRequest(owner=owner.__name__)
    for method in _ROUTED_METHODS:
        for name in _metadata_names(owner, method):
            default = True if name in ("sample_weight", "groups") else None
            alias = requests.get(method, {}).get(name, default)
            getattr(routing, method).add_request(param=name, alias=alias)
    return routing


def helper_request(owner: type, method: str, wanted: Mapping[str, bool | str | None]) -> Any:
    """Return a `MetadataRequest` for a scorer's or splitter's `method`."""
    from sklearn.utils.metadata_routing import MetadataRequest

    routing = MetadataRequest(owner=owner.__name__)
    for name, alias in wanted.items():
        getattr(routing, method).add_request(param=name, alias=alias)
    return routing


def amend_requests(
    owner: type, requests: Requests, method: str, changes: Mapping[str, bool | str | None]
) -> Requests:
    """Return `requests` with the `changes` to one method, as plain values that pickle anywhere."""
    if not setting("enable_metadata_routing", False):
        raise RuntimeError(
            f"set_{method}_request has no effect while metadata routing is off. "
            "Call sklearn.set_config(enable_metadata_routing=True) first."
        )
    allowed = _metadata_names(owner, method)
    if unknown := sorted(changes.keys() - allowed):
        raise TypeError(f"{owner.__name__}.{method} takes the metadata {allowed}; got {unknown}.")
    amended = {**requests, method: {**requests.get(method, {}), **changes}}
    metadata_request(owner, amended)  # Refuses a bad alias now, not in the middle of a search.
    return amended


def _metadata_names(owner: type, method: str) -> list[str]:
    if not hasattr(owner, method):
        return []
    parameters = inspect.signature(getattr(owner, method)).parameters.values()
    return [
        parameter.name
        for parameter in parameters
        if parameter.name not in ("self", "X", "y")
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
