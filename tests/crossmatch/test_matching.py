import tracemalloc
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pytest
from astropy import units as u
from astropy.table import Table

import agnz
from agnz import AgnzError
from agnz.catalogue import as_arrow, open_catalogue, write_table
from agnz.crossmatch import MatchFlag as Flag
from agnz.crossmatch import match, reference, simulate
from agnz.photometry import BANDS, WISE, ReadOptions, Request, resolve

FAINT = Flag.UNMATCHED | Flag.INFRARED_FAINT


def scene(*near, west_edge=-200):
    """A grid of sources around (10, 0), clear within 20 arcsec but for `near`: (east, north, W1)."""
    east, north = (axis.ravel() for axis in np.meshgrid(*[np.arange(-195.0, 200, 30)] * 2))
    east, north = east[east > west_edge], north[east > west_edge]
    points = np.array([*near, *zip(east, north, 16.5 + np.arange(len(east)) % 3 * 0.4, strict=True)], float)
    return simulate.wise_table(10 + points[:, 0] / 3600, points[:, 1] / 3600, points[:, 2])


def sources(*offsets, size=0.0, error=0.5):
    east, north = np.array(offsets or [(0, 0)], float).T
    columns = {"size_arcsec": size, "ra_err_arcsec": error, "dec_err_arcsec": error}
    return {"ra": 10 + east / 3600, "dec": north / 3600} | {
        k: np.full(len(east), v) for k, v in columns.items()
    }


def flags_of(*arguments, **options):
    return [Flag(int(bits)) for bits in match(*arguments, **options).table["match_flags"]]


def test_a_lone_near_source_is_a_clean_match():
    row = match(sources(), scene((0.3, 0.4, 15))).table[0]
    assert (row["source_id"], row["match_flags"], row["w1mpro"]) == (0, 0, 15)
    assert row["match_separation"] == pytest.approx(0.5)
    assert row["match_probability"] > 0.99


def test_the_input_keeps_its_position_under_its_own_name():
    row = match(sources(), scene((0.36, 0, 15))).table[0]
    assert (row["ra"], row["match_ra"]) == (10, 10.0001)


def test_options_take_quantities():
    result = match(
        sources(), scene((2, 0, 15)), radius=0.05 * u.arcmin, position_error=500 * u.mas, keep="w1mpro"
    )
    assert (result.settings["radius"], result.reading["position error"]) == (pytest.approx(3), "0.5 arcsec")
    assert result.table["w1mpro"][0] == 15


def test_ambiguous_and_shared_counterparts_are_flagged():
    assert flags_of(sources(), scene((1, 0, 15), (-1.1, 0, 15))) == [Flag.AMBIGUOUS]
    assert flags_of(sources(), scene((1, 0, 15), (-1, 0, 15), (0, 1, 15))) == [
        Flag.AMBIGUOUS | Flag.UNMATCHED
    ]
    assert flags_of(sources(), scene((0.1, 0, 15), (2.4, 0, 17)), radius=2.5) == [Flag.AMBIGUOUS]
    assert flags_of(sources((0, 0), (0.5, 0)), scene((0.2, 0, 15))) == [Flag.SHARED] * 2


def test_the_error_ellipse_has_its_long_axis_in_the_right_place():
    radio = sources() | {"dec_err_arcsec": np.array([4.0])}
    assert match(radio, scene((3.5, 0, 15), (0, 4, 15))).table["source_id"][0] == 1


def test_the_lobes_of_a_double_find_the_host_between_them():
    result = match(sources((-9, 0), (9, 0)), scene((0, 0, 12)), min_probability=0.1).table
    assert list(result["source_id"]) == [0, 0]
    assert list(result["match_flags"]) == [Flag.MULTI_COMPONENT | Flag.SHARED] * 2


def test_the_signal_to_noise_cut_rejects_the_match_rather_than_taking_the_next():
    sky = scene((0.2, 0, 16), (2, 0, 14))
    assert (
        flags_of(sources(), sky, radius=2.5, min_snr=2)[0] & ~Flag.AMBIGUOUS == Flag.UNMATCHED | Flag.LOW_SNR
    )
    assert match(sources(), sky, radius=2.5, min_snr=2, snr_bands=["W1", "w2"]).table["source_id"][0] == 0
    assert match(sources(), sky, radius=2.5, min_snr=2).curves["all"].matched.max() == 0


@pytest.mark.parametrize(
    ("radio", "sky", "expected"),
    [
        (sources(), scene(), FAINT),
        (sources(error=6), scene(), Flag.UNMATCHED),
        (sources(size=40), scene(), Flag.UNMATCHED | Flag.EXTENDED),
        (sources(size=np.nan), scene(), Flag.UNMATCHED),
        (sources((0, 0), (0, 60)), scene(), Flag.UNMATCHED | Flag.MULTI_COMPONENT),
        (sources((0, 0), (0, 150)), scene(), Flag.UNMATCHED | Flag.CONFUSED),
        (sources(), scene((7, 0, 17.3)), Flag.UNMATCHED),
        (sources(), scene((50, 0, 6)), Flag.UNMATCHED | Flag.CONFUSED),
        (sources(), scene(west_edge=0), Flag.UNMATCHED | Flag.NO_COVERAGE),
        (sources(), scene() | {"w1mpro": np.full(196, 15.0)}, Flag.UNMATCHED | Flag.NO_COVERAGE),
        (sources(), {name: scene()[name] for name in ("ra", "dec", "source_id")}, Flag.UNMATCHED),
    ],
)
def test_only_an_empty_well_seen_error_region_is_infrared_faint(radio, sky, expected):
    result = match(radio, sky).arrow
    assert result["match_flags"][0].as_py() == expected
    assert result["source_id"][0].as_py() is None
    if "w1mpro" in sky:
        assert result["w1mpro"][0].as_py() == (16.9 if expected == FAINT else None)


def test_a_masked_source_is_not_infrared_faint():
    stars = {"ra": [10.0], "dec": [0.01], "radius_arcmin": [1.0]}
    result = match(sources(), scene(), masks={"bright_star": stars}).table
    assert (result["match_flags"][0], result["bright_star"][0]) == (Flag.UNMATCHED | Flag.MASKED, True)


def wise_photometry(table):
    return resolve(table, Request(tuple(BANDS[name] for name in WISE)), ReadOptions()).extract(table)


@pytest.mark.parametrize("suffix", ["fits", "csv", "parquet", "vot"])
@pytest.mark.parametrize("vizier", [False, True])
def test_limits_are_read_back_as_limits(tmp_path, suffix, vizier):
    sky = scene()
    if vizier:
        names = {f"w{n}{a}": f"{b}W{n}mag" for n in "123" for a, b in (("mpro", ""), ("sigmpro", "e_"))}
        sky = {(names | {"ph_qual": "qph"}).get(name, name): column for name, column in sky.items()}
    match(sources(), sky).write(tmp_path / f"matched.{suffix}")
    photometry = wise_photometry(open_catalogue(tmp_path / f"matched.{suffix}").read())
    assert list(photometry.is_limit[:, 0]) == [True, True, True, False]
    np.testing.assert_allclose(
        [photometry.magnitude(band, "vega")[0][0] for band in WISE[:3]], [16.9, 15.9, 11.5]
    )


def test_limits_follow_depth_and_need_an_error_column():
    assert match(sources(), scene(), depth={"W1": 16.5}).arrow.select(["w1mpro", "w2mpro"]).to_pylist() == [
        {"w1mpro": 16.5, "w2mpro": None}
    ]
    result = match(sources(), scene(), keep=["w1mpro"])
    assert result.arrow.select(["w1mpro", "match_flags"]).to_pylist() == [
        {"w1mpro": None, "match_flags": FAINT}
    ]


def test_the_counterparts_photometry_outranks_the_inputs_own():
    sky = {"RAJ2000": [10.0], "DEJ2000": [0.0], "W1mag": [14.0], "e_W1mag": [0.03]}
    result = match(sources() | {"w1mpro": [9.0], "w1sigmpro": [0.1], "ph_qual": ["UUUU"]}, sky)
    photometry = wise_photometry(result.arrow)
    assert (photometry.magnitude("w1", "vega")[0][0], photometry.is_limit[0, 0]) == (pytest.approx(14), False)
    assert result.table["w1mpro_input"][0] == 9


@pytest.fixture(scope="module")
def field():
    return simulate.simulated_field(300)


def test_bad_rows_stay_in_place(field):
    radio = Table(field.radio, masked=True)
    radio["ra"][3], radio["dec"][5], radio["dec"][7], radio["ra"][9] = np.nan, 91, -99, np.ma.masked
    radio["row"] = np.arange(300)
    result = match(radio, field.reference).table
    assert list(result["row"]) == list(range(300))
    assert list(np.flatnonzero(result["match_flags"] == Flag.UNMATCHED | Flag.BAD_POSITION)) == [3, 5, 7, 9]
    assert np.isnan(result["match_probability"][[3, 5, 7, 9]]).all()


@pytest.mark.parametrize("options", [{}, {"radius": 3}, {"method": "nearest"}])
@pytest.mark.parametrize(("n_radio", "n_reference"), [(0, 9), (4, 0), (0, 0), (1, 1)])
def test_empty_and_tiny_tables(field, n_radio, n_reference, options, tmp_path):
    result = match(as_arrow(field.radio)[:n_radio], as_arrow(field.reference)[:n_reference], **options)
    result.write(tmp_path / "matched.fits")
    assert len(open_catalogue(tmp_path / "matched.fits").read()) == n_radio


def test_rows_listed_twice_in_the_reference_count_once(field):
    thrice = {name: np.tile(column, 3) for name, column in field.reference.items()}
    found, expected = (match(field.radio, sky).arrow for sky in (thrice, field.reference))
    assert found.select(["source_id", "match_probability"]) == expected.select(
        ["source_id", "match_probability"]
    )


def test_an_object_measured_twice_where_fields_overlap_is_one_candidate():
    row = match(sources(), scene((0.5, 0, 15), (0.6, 0.05, 15.1))).table[0]
    assert (row["match_flags"], row["match_probability"] > 0.99) == (0, True)


def test_cds_xmatchs_copy_of_the_uploaded_positions_is_passed_over():
    sky = {"angDist": [1.8], "ra": [10.0], "dec": [0.0], "RAJ2000": [10.0005], "DEJ2000": [0.0]}
    assert match(sources(), sky, radius=3).table["match_separation"][0] == pytest.approx(1.8)


def test_a_repeated_filler_position_costs_no_square():
    result = match({"ra": np.zeros(30_000), "dec": np.zeros(30_000)}, scene())
    assert result.flag_counts["unmatched"] == 30_000


def test_results_do_not_depend_on_order_chunks_files_or_threads(field, tmp_path, monkeypatch):
    expected = match(field.radio, field.reference).arrow
    table = as_arrow(field.reference)
    for number, part in enumerate([table[:4000], table[4000:]]):
        write_table(part, tmp_path / f"{number}.parquet")
    order = np.random.default_rng(0).permutation(300)
    monkeypatch.setattr(reference, "CHUNK_ROWS", 777)
    agnz.set_threads(3)
    try:
        found = match(as_arrow(field.radio).take(order), tmp_path).arrow.take(np.argsort(order))
    finally:
        agnz.set_threads(None)
    for name in "source_id", "match_probability", "match_separation", "match_flags", "w1mpro":
        np.testing.assert_array_equal(found[name].to_numpy(), expected[name].to_numpy())


def test_the_reference_is_streamed(tmp_path, monkeypatch):
    rng, n = np.random.default_rng(0), 600_000
    write_table(
        {"ra": rng.uniform(0, 6, n), "dec": rng.uniform(0, 6, n), "w1mpro": np.ones(n)}, tmp_path / "w.fits"
    )
    monkeypatch.setattr("agnz.catalogue.formats.PIECE_BYTES", 2**17)
    monkeypatch.setattr(reference, "CHUNK_ROWS", 5000)
    radio = {"ra": [1.0, 2.0], "dec": [1.0, 2.0]}
    match(radio, scene())

    before, held = pa.total_allocated_bytes(), []

    @contextmanager
    def watch(description, total):
        yield lambda count: held.append(
            pa.total_allocated_bytes() - before + tracemalloc.get_traced_memory()[0]
        )

    tracemalloc.start()
    try:
        match(radio, tmp_path / "w.fits", progress=watch)
    finally:
        tracemalloc.stop()
    assert len(held) >= 240
    assert max(held) < n * 24 / 4


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"radius": 0}, "radius="),
        ({"radius": 1 * u.m}, "arcsec"),
        ({"radius": np.nan}, "radius="),
        ({"radius": 1e5}, "radius="),
        ({"method": "best"}, "likelihood or nearest"),
        ({"min_probability": 80}, "min_probability="),
        ({"frequency": 8.875e8}, "MHz"),
        ({"ra": "ra"}, "both ra= and dec="),
        ({"min_snr": 2, "snr_bands": ["w4"]}, "snr_bands="),
        ({"depth": {"w5": 3}}, "depth="),
        ({"keep": ["nothing"]}, "keep="),
        ({"table": "x"}, "TAP address"),
        ({"size": -1}, "size="),
    ],
)
def test_bad_calls_name_the_remedy(options, remedy):
    with pytest.raises(AgnzError, match=remedy):
        match(sources(), scene(), **options)
