import io
import json
import pickle
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import agnz
from agnz import AgnzError
from agnz.models.trained import BUILT_IN_FOLDER

ROW = {"w1mpro": [14.5], "w1sigmpro": [0.03], "w2mpro": [14.2], "w2sigmpro": [0.05]}
QUASAR = (BUILT_IN_FOLDER / "quasar.agnz").read_bytes()
with np.load(io.BytesIO(QUASAR), allow_pickle=False) as archive:
    ARRAYS = dict(archive)
HEADER = json.loads(ARRAYS["header"].tobytes())


def rewritten(path, header=HEADER, **arrays):
    with path.open("wb") as file:
        np.savez(file, **ARRAYS | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)} | arrays)
    return path


@pytest.mark.parametrize("name", ["radio", "quasar"])
def test_a_saved_model_gives_the_same_answers(name, tmp_path):
    model = agnz.load(name, class_fractions="equal")
    model.save(tmp_path / "copy")
    copy = agnz.load(tmp_path / "copy")
    assert copy.identity() == model.identity() != agnz.load(name).identity()
    np.testing.assert_array_equal(copy.predict(ROW).table["z_median"], model.predict(ROW).table["z_median"])
    assert copy.provenance["credit"] and copy.provenance["seed"] == 0
    with pytest.raises(AgnzError, match="exists"):
        model.save(tmp_path / "copy")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (QUASAR[:5000], "truncated"),
        (QUASAR[:-10], "truncated"),
        (b"", "not an agnz model"),
        (pickle.dumps({}), "not an agnz model"),
    ],
    ids=["short", "nearly whole", "empty", "pickle"],
)
def test_truncated_and_foreign_files(content, cause, tmp_path):
    (tmp_path / "m").write_bytes(content)
    with pytest.raises(AgnzError, match=cause):
        agnz.load(tmp_path / "m")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"header": HEADER | {"format_version": 3}}, "newer agnz"),
        ({"header": {"format": "other"}}, "no agnz model"),
        ({"header": HEADER | {"bands": HEADER["bands"] * 9}}, "1 to 96 bands"),
        ({"means": np.array([{}], object)}, "allow_pickle"),
        ({"means": ARRAYS["means"] * np.nan}, "means"),
        ({"roots": -ARRAYS["roots"]}, "covariances"),
        ({"labels": ARRAYS["labels"] + 1}, "labels"),
        ({"means": np.zeros((5000, 14))}, "limit is 4096"),
    ],
)
def test_altered_files(changes, cause, tmp_path):
    with pytest.raises(AgnzError, match=cause):
        agnz.load(rewritten(tmp_path / "m", **changes))


def test_an_array_that_claims_a_huge_size_is_refused(tmp_path):
    claim = io.BytesIO()
    np.lib.format.write_array_header_1_0(claim, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)})
    with zipfile.ZipFile(tmp_path / "m", "w") as archive:
        archive.writestr("header.npy", claim.getvalue())
    with pytest.raises(AgnzError, match="damaged"):
        agnz.load(tmp_path / "m")


JUNK = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=3), st.lists, max_leaves=3
)


@settings(max_examples=100)
@given(key=st.sampled_from(sorted(HEADER)), value=JUNK)
def test_any_header_is_refused_or_runs(key, value, tmp_path_factory):
    path = rewritten(tmp_path_factory.getbasetemp() / "fuzzed", HEADER | {key: value})
    with suppress(AgnzError):
        assert agnz.load(path).predict(ROW).table["n_bands"][0] == 2


@settings(max_examples=100)
@given(place=st.integers(-1500, 1500), bit=st.integers(0, 7))
def test_a_flipped_bit_is_refused_or_harmless(place, bit, tmp_path_factory):
    content = bytearray(QUASAR)
    content[place] ^= 1 << bit
    (path := tmp_path_factory.getbasetemp() / "flipped").write_bytes(content)
    with suppress(AgnzError):
        assert agnz.load(path).identity() == agnz.load("quasar").identity()
