"""Learn from classes of very different sizes: redraw the rows, or rescale the answers."""

from fastml.imbalance._rescaled import RescaledClassifier
from fastml.imbalance._samplers import RandomOverSampler, RandomUnderSampler
from fastml.imbalance._smote import SMOTE

__all__ = ["SMOTE", "RandomOverSampler", "RandomUnderSampler", "RescaledClassifier"]
