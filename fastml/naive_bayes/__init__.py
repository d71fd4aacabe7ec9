"""Classifiers that take the columns to be independent within each class."""

from fastml.naive_bayes._columns import CategoricalNB, GaussianNB, NaiveBayes
from fastml.naive_bayes._counts import BernoulliNB, ComplementNB, MultinomialNB

__all__ = [
    "BernoulliNB",
    "CategoricalNB",
    "ComplementNB",
    "GaussianNB",
    "MultinomialNB",
    "NaiveBayes",
]
