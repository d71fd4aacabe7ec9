import pickle
import subprocess
import sys

import pytest
import sklearn.exceptions

from fastml._core import errors


@pytest.mark.parametrize("name", ["NotFittedError", "DataConversionWarning"])
def test_handlers_of_both_libraries_match_even_after_pickling(name):
    raised = errors.recognisable(getattr(errors, name))("message")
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
    sent = pickle.dumps(errors.recognisable(errors.NotFittedError)("message"))
    output = subprocess.check_output([sys.executable, "-c", script], input=sent, timeout=60)
    assert output == b"NotFittedError('message') False\n"
