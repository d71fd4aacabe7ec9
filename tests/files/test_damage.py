"""A file that is damaged, foreign or forged gets a clear error, and runs none of its code."""

import io
import json
import pickle
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from fastml._files.archive import FORMAT_VERSION
from fastml.ensemble import RandomForestClassifier
from fastml.tree import DecisionTreeClassifier

from .support import forged, json_of, loaded, members_of, places_in, saved, zipped

X = np.random.default_rng(0).random((40, 3))
FOREST = RandomForestClassifier(2, random_state=0).fit(X, X[:, 0] > 0.5)
FILE = saved(FOREST)
OFFSETS = st.integers(0, len(FILE) - 1)


def load_description(description):
    return loaded(forged(FILE, "model.json", description))


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@given(OFFSETS)
def test_a_truncated_file_is_refused(length):
    with pytest.raises(ValueError, match="cut short"):
        loaded(FILE[:length])


@settings(max_examples=500)
@given(OFFSETS, st.integers(0, 8), st.binary(max_size=8))
def test_changed_bytes_are_refused_or_change_nothing(start, length, replacement):
    try:
        model = loaded(FILE[:start] + replacement + FILE[start + length :])
    except ValueError as error:
        assert "is damaged" in str(error) or "cut short" in str(error)  # noqa: PT017
    else:
        assert_array_equal(model.predict_proba(X), FOREST.predict_proba(X))


@given(st.sampled_from(sorted(members_of(FILE).keys() - {"fastml.json"})), st.data())
def test_a_member_that_was_edited_and_zipped_again_is_refused(name, data):
    member = bytearray(members_of(FILE)[name])
    member[data.draw(st.integers(0, len(member) - 1))] ^= data.draw(st.integers(1, 255))
    with pytest.raises(ValueError, match="not those that were saved"):
        loaded(zipped(members_of(FILE) | {name: member}))


@pytest.mark.parametrize(
    "content", [b"", b"a,b\n1,2\n", pickle.dumps(FOREST), zipped({"data.csv": "1"})], ids=len
)
def test_other_files_are_told_from_model_files(content):
    with pytest.raises(ValueError, match="not a model file"):
        loaded(content)


def test_a_newer_format_asks_for_an_upgrade():
    header = {"format_version": FORMAT_VERSION + 1, "written_by": "9.0"}
    with pytest.raises(
        ValueError, match=rf"version {FORMAT_VERSION + 1}, from fastml 9\.0.*Upgrade"
    ):
        loaded(zipped({"fastml.json": json.dumps(header)}))


@pytest.mark.parametrize(("dump", "load"), [(saved, loaded), (pickle.dumps, pickle.loads)])
def test_a_child_past_the_last_node_is_refused(dump, load):
    model = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    model.tree_.nodes["right"][0] = 3
    with pytest.raises(ValueError, match="a child's index"):
        load(dump(model))


@pytest.mark.parametrize(
    "name",
    [
        *("os.system", "builtins.eval", "numpy.load", "pickle.loads", "fastml.save"),
        *("fastml._core.threads.Job", "fastml.Job", "fastml.tree.export_graphviz", "this.s"),
    ],
)
def test_only_listed_names_are_looked_up(name):
    for description in ({"name": name}, {"object": [name, [], []]}):
        with pytest.raises(ValueError, match="which a model file may not hold"):
            load_description(description)


@pytest.mark.parametrize(
    ("description", "message"),
    [
        ({"object": ["numpy.float64", [], []]}, "not one of fastml's classes"),
        ({"object": ["fastml.own_score", [], []]}, "not one of fastml's classes"),
        ({"distribution": ["numpy.exp", [1], {"dict": [[], []]}]}, "in place of something from"),
        ({"tuple": "ab"}, "tuple is given as str"),
        ({"objects": [[2], "ab"]}, "list is given as str"),
        ({"range": [0, 10**30, 1]}, "more than 1,000,000 values"),
        ({"exec": "1"}, "unknown kind 'exec'"),
        ({"same": 0}, "IndexError"),
    ],
)
def test_values_are_built_only_in_the_known_ways(description, message):
    with pytest.raises(ValueError, match=message):
        load_description(description)


@pytest.mark.parametrize("attribute", ["_check_state", "_rules", "_descent", "__class__"])
def test_a_file_cannot_switch_off_the_checks(attribute):
    description = json_of(FILE, "model.json")
    _, names, values = description["object"]
    names.append(attribute)
    values.append({"name": "builtins.object"})
    with pytest.raises(ValueError, match=f"overrides {attribute}"):
        load_description(description)


def test_endless_nesting_is_refused():
    with pytest.raises(ValueError, match="is damaged"):
        loaded(forged(FILE, "model.json", b"[" * 10**6))


def test_pickled_arrays_are_not_unpickled():
    with pytest.raises(ValueError, match="dtype object"):
        loaded(forged(FILE, "0.npy", npy(np.array([FOREST, None], object))))


@pytest.mark.parametrize("shape", [[10**15], [2**40, 2**40], [-1], [1.5]])
def test_declared_shapes_are_checked_before_any_allocation(shape):
    layout = json_of(FILE, "arrays.json")
    layout[0][1] = shape
    with pytest.raises(ValueError, match=r"values declared|has the shape"):
        loaded(forged(FILE, "arrays.json", layout))


def test_a_declared_width_is_checked_before_any_allocation():
    state = [["n_columns", "labels", "special"], [10**14, None, {"dict": [[], []]}]]
    with pytest.raises(ValueError, match="columns, but the limit"):
        load_description({"object": ["fastml.Schema", *state]})


def test_a_member_cannot_be_larger_than_the_file():
    with pytest.raises(ValueError, match="compressed"):
        loaded(zipped(members_of(FILE), zipfile.ZIP_DEFLATED))
    with zipfile.ZipFile(file := io.BytesIO(FILE), "a") as archive:
        archive.writestr("more", "")
        archive.getinfo("0.npy").file_size = 2**40
    with pytest.raises(ValueError, match="declares 1,099,5"):
        loaded(file.getvalue())


def test_the_indices_of_a_sparse_matrix_are_checked():
    matrix = sparse.csr_array(np.eye(2))
    matrix.indices[1] = 2
    with pytest.raises(ValueError, match="indices must be < 2"):
        loaded(saved(matrix))


def test_the_position_of_a_random_state_is_checked():
    content = saved(np.random.RandomState(0))
    description = json_of(content, "model.json")
    (container, key), *_ = ((c, k) for c, k in places_in(description) if c[k] == 624)
    container[key] = 10**9
    with pytest.raises(ValueError, match="outside its buffer"):
        loaded(forged(content, "model.json", description))
