import doctest
import importlib
import pkgutil

import pytest

import fastml

PACKAGES = [
    importlib.import_module(f"fastml.{package.name}")
    for package in pkgutil.iter_modules(fastml.__path__)
    if not package.name.startswith("_")
]
EXAMPLES = [
    test
    for package in PACKAGES
    for name in package.__all__
    for test in doctest.DocTestFinder().find(getattr(package, name), globs=vars(package))
    if test.examples
]


def test_examples_are_found():
    assert {"RandomForestRegressor", "export_text"} <= {test.name for test in EXAMPLES}


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_an_example_prints_what_it_shows(example):
    assert doctest.DocTestRunner(verbose=False).run(example).failed == 0
