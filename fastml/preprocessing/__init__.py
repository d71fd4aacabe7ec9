"""Scalers, encoders and new terms."""

from fastml.preprocessing._encoders import OneHotEncoder, OrdinalEncoder
from fastml.preprocessing._function import FunctionTransformer
from fastml.preprocessing._labels import LabelEncoder
from fastml.preprocessing._polynomial import PolynomialFeatures
from fastml.preprocessing._robust import RobustScaler
from fastml.preprocessing._scalers import MinMaxScaler, StandardScaler

__all__ = [
    "FunctionTransformer",
    "LabelEncoder",
    "MinMaxScaler",
    "OneHotEncoder",
    "OrdinalEncoder",
    "PolynomialFeatures",
    "RobustScaler",
    "StandardScaler",
]
