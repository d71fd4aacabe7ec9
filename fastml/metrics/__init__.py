"""Scores, curves and distances."""

from fastml.metrics.pairwise import pairwise_distances

__all__ = ["pairwise_distances"]
