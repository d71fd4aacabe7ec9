"""Join estimators into one: in a chain, or side by side."""

from fastml.pipeline._pipeline import Pipeline, make_pipeline
from fastml.pipeline._union import FeatureUnion, make_union

__all__ = ["FeatureUnion", "Pipeline", "make_pipeline", "make_union"]
