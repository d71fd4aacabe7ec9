"""Tell many classes apart with models that know only two."""

from fastml.multiclass._one_against import OneVsOneClassifier, OneVsRestClassifier
from fastml.multiclass._output_code import OutputCodeClassifier

__all__ = ["OneVsOneClassifier", "OneVsRestClassifier", "OutputCodeClassifier"]
