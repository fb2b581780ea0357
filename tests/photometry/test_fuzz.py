"""Any names, units and values give sound photometry or a message, and nothing else."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from agnz import AgnzError
from agnz.photometry import ReadOptions, Request, choose_bands
from tests.photometry import spellings
from tests.photometry.helpers import EVERY, QUASAR, RADIO, read, table_of

FILES = [*spellings.WISE_FILES.values(), *spellings.SDSS_FILES.values(), *spellings.DUST_FILES.values()]
NAMES = sorted(
    {name for file in FILES for name in file}
    | {"ph_qual", "ccf", "type", "ex", "z", "l_W1mag", "S1.4"}
    | {
        "ra",
        "dec",
        "release",
        "maskbits",
        "flux_g",
        "flux_ivar_g",
        "parallax",
        "parallax_error",
        "S144",
        "freq",
    }
    | {"Total_flux", "spectral_index", "hsc_g", "g_psfMag", "g_cModelMag", "w1mpro_x", "extended", "photsys"}
)
names = st.sampled_from(NAMES)
units = st.sampled_from(
    [None] * 9 + ["mag", "mJy", "MJy", "0 Jy", "-1 Jy", "1e999 Jy", "nmgy", "dex(Jy)", "mag(ST)"]
)
columns = st.one_of(
    st.lists(st.floats() | st.floats(10, 20), min_size=6, max_size=6).map(np.array),
    st.lists(st.text(st.characters(codec="utf-8"), max_size=5), min_size=6, max_size=6).map(np.array),
    st.sampled_from(
        [np.arange(6), np.ones(6, bool), np.full((6, 5), 19.0), np.ones((6, 2)), np.ones((6, 5, 2))]
    ),
)
choices = st.builds(
    "".join, st.tuples(names, st.sampled_from(["", "", "[1]", "[9]", ":mJy", ":ab", ":", "["]))
)


@settings(max_examples=80)
@given(
    st.sampled_from(FILES),
    st.dictionaries(names, st.tuples(columns, units | st.text("JWHzm/*^-1().0 ", max_size=8)), max_size=4),
    st.dictionaries(st.sampled_from(["w1", "g", "w1_err", "ebv", "type", "ph_qual"]), choices, max_size=1),
)
def test_any_table(file, changed, mapping):
    cells = {name: cell if isinstance(cell, tuple) else (cell, None) for name, cell in file.items()}
    table = table_of({name: (values[:6], unit) for name, (values, unit) in cells.items()} | changed)
    for request in (RADIO, QUASAR, EVERY, None):
        try:
            request = request or Request(choose_bands(table, None, ReadOptions(mapping)))
            photometry = read(table, request, columns=mapping)
        except AgnzError:
            continue
        present = ~np.isnan(photometry.flux)
        assert np.isfinite(photometry.flux[present]).all()
        assert ((photometry.error > 0) & (photometry.error < np.inf) == present).all()
        assert not (photometry.is_limit & ~present).any()


WORDS = [
    "w1",
    "g",
    "z",
    "J",
    "ks",
    "mag",
    "flux",
    "psf",
    "err",
    "e",
    "sdss",
    "des",
    "dr2",
    "irac",
    "1",
    "x",
    "mjy",
    "ab",
    "144",
    "1.4",
    "GHz",
    "cm",
    "S",
    "radio",
    "dered",
    "{}",
    "[",
    ")",
    "0",
]


@settings(max_examples=150)
@given(
    st.lists(
        st.builds(str.join, st.sampled_from(["_", "", " "]), st.lists(st.sampled_from(WORDS), max_size=5))
    )
)
def test_any_names(names):
    table = {name: np.linspace(15, 19, 6) for name in names} | {"w2mpro": np.linspace(14, 15, 6)}
    try:
        photometry = read(table, EVERY)
    except AgnzError:
        return
    assert (np.isfinite(photometry.flux) == (photometry.error >= 0)).all()
