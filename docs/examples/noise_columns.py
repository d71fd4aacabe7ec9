"""Nearest neighbours beat a straight line on a curve, until columns of noise are added.

With each further column a row's nearest neighbours lie farther off, whereas least squares only
has one more coefficient to estimate.
"""

import numpy as np

from fastml.linear_model import LinearRegression
from fastml.metrics import mean_squared_error
from fastml.model_selection import GridSearchCV
from fastml.neighbors import KNeighborsRegressor

rng = np.random.default_rng(0)
X = rng.uniform(-1, 1, (2_100, 20))
y = np.sin(3 * X[:, 0]) + rng.normal(scale=0.1, size=len(X))  # Only the first column matters.
train, test = slice(100), slice(100, None)

models = [LinearRegression(), GridSearchCV(KNeighborsRegressor(), {"n_neighbors": range(1, 16)})]
print("Mean squared error on new rows\nnoise columns  least squares  neighbours")
for width in (1, 2, 3, 5, 10, 20):
    line, neighbours = (
        mean_squared_error(y[test], model.fit(X[train, :width], y[train]).predict(X[test, :width]))
        for model in models
    )
    print(f"{width - 1:13}  {line:13.3f}  {neighbours:10.3f}")
