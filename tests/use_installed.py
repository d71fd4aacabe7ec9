"""Use an installed wheel with only its run-time dependencies. `make check-wheel` runs this."""

import pickle
from importlib.resources import files
from importlib.util import find_spec

import fastml
from fastml.ensemble import RandomForestClassifier
from fastml.tree import DecisionTreeClassifier

assert "site-packages" in fastml.__file__
assert files("fastml").joinpath("py.typed").is_file()
assert find_spec("sklearn") is None
assert find_spec("pandas") is None

X = [[value, value % 3] for value in range(100)]
y = ["low"] * 50 + ["high"] * 50
for model in DecisionTreeClassifier(), RandomForestClassifier(random_state=0):
    loaded = pickle.loads(pickle.dumps(model.fit(X, y)))
    assert list(loaded.predict([[10, 1], [90, 0]])) == ["low", "high"]

fastml.show_versions()
