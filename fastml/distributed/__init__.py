"""Ordinary estimators on Dask arrays and frames that no one machine could hold."""

from fastml.distributed._fit import fit
from fastml.distributed._predict import predict, predict_proba

__all__ = ["fit", "predict", "predict_proba"]
