import pickle
import subprocess
import sys

import pytest
import sklearn.exceptions

from fastml._core import errors


@pytest.mark.parametrize(
    ("resolve", "name"),
    [
        (errors.not_fitted_class, "NotFittedError"),
        (errors.conversion_warning_class, "DataConversionWarning"),
    ],
)
def test_handlers_of_both_libraries_match_even_after_pickling(resolve, name):
    raised = resolve()("message")
    raised.add_note("note")
    for error in (raised, pickle.loads(pickle.dumps(raised))):
        assert isinstance(error, getattr(errors, name))
        assert isinstance(error, getattr(sklearn.exceptions, name))
        assert repr(error) == f"{name}('message')"
        assert error.__notes__ == ["note"]


def test_an_error_unpickles_without_importing_scikit_learn():
    script = (
        "import pickle, sys; print(repr(pickle.load(sys.stdin.buffer)), 'sklearn' in sys.modules)"
    )
    sent = pickle.dumps(errors.not_fitted_class()("message"))
    output = subprocess.check_output([sys.executable, "-c", script], input=sent, timeout=60)
    assert output == b"NotFittedError('message') False\n"
