"""Files of every format version open, and say what they said when they were saved."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastml
from fastml._files.archive import FORMAT_VERSION
from fastml._files.names import PARTS

from .samples import outputs

FILES = sorted(Path(__file__).parent.glob("version_*/*.fastml"))


def test_each_version_has_its_samples():
    versions = {f"version_{number}" for number in range(1, FORMAT_VERSION + 1)}
    assert {path.parent.name for path in FILES} == versions


def test_the_samples_hold_every_part_that_a_file_may_name():
    content = b"".join(path.read_bytes() for path in FILES)
    assert [name for name in PARTS if f'"fastml.{name}"'.encode() not in content] == []


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_saved_model_gives_its_saved_answers(path):
    found, expected = outputs(fastml.load(path)), json.loads(path.with_suffix(".json").read_text())
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        if np.asarray(values).dtype.kind == "f":
            assert_allclose(found[name], values, rtol=1e-8, atol=1e-10, err_msg=name)
        else:
            assert_array_equal(found[name], values, err_msg=name)
