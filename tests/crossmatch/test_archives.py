import socket
from dataclasses import replace

import numpy as np
import pytest
from astropy.table import Table

from agnz import AgnzError
from agnz.cli.app import main
from agnz.crossmatch import MatchFlag, archives, match, simulate
from tests.crossmatch.stand_in import REFUSAL, StandIn

DACHS_PORT = 8642


@pytest.fixture(scope="module")
def field():
    return simulate.simulated_field(12, seed=4, hosted=0.5)


@pytest.fixture
def service(field):
    with StandIn(field.reference) as server:
        yield server


def assert_same(remote, local, identifier="source_id"):
    for name in identifier, "match_flags":
        assert remote.arrow[name].to_pylist() == local.arrow[name].to_pylist()
    for name in "match_probability", "w1mpro":
        np.testing.assert_allclose(remote.arrow[name].to_numpy(), local.arrow[name].to_numpy(), rtol=1e-6)


def test_an_archive_gives_what_the_same_rows_give_as_a_file(field, service):
    result = match(field.radio, service.url, table="SIM.WISE", chunk_rows=50)
    assert_same(result, match(field.radio, field.reference))
    assert result.flag_counts["infrared_faint"] > 0
    assert max(map(len, service.uploads)) == 50


@pytest.mark.parametrize(
    "fault",
    [
        500,
        503,
        413,
        "empty",
        "page",
        "half a document",
        "dropped connection",
        "late error",
        "stall",
        "trickle",
    ],
)
def test_a_passing_fault_changes_nothing(field, service, fault):
    service.faults = [fault]
    timeout = 1 if fault in ("stall", "trickle") else 60
    result = match(field.radio, service.url, table="sim.wise", timeout=timeout)
    assert not service.faults
    assert_same(result, match(field.radio, field.reference))


def test_waits_double_and_honour_retry_after(field, service, monkeypatch):
    waits = []
    monkeypatch.setattr(archives, "BACKOFF_SECONDS", 2.0)
    monkeypatch.setattr(archives.time, "sleep", waits.append)
    service.faults = [429, 502, 502, 502]
    match(field.radio, service.url, table="sim.wise")
    assert waits == [7, 4, 8, 16]


def test_a_cut_off_reply_is_split_and_a_rerun_uploads_nothing(field, service):
    service.row_limit = 60
    local = match(field.radio, field.reference)
    assert_same(match(field.radio, service.url, table="sim.wise"), local)
    assert len(service.uploads) > 6
    service.uploads.clear()
    assert_same(match(field.radio, service.url, table="sim.wise"), local)
    assert not service.uploads


def test_a_reply_as_long_as_maxrec_counts_as_cut_off(field, service, monkeypatch):
    monkeypatch.setattr(archives, "MAX_ROWS", 70)
    match(field.radio, service.url, table="sim.wise")
    assert len(service.uploads) > 4


def test_a_reply_that_is_cut_off_even_for_one_position_is_refused(field, service):
    service.row_limit = 1
    with pytest.raises(AgnzError, match="cuts off"):
        match(field.radio, service.url, table="sim.wise")


def test_a_rerun_asks_only_for_unfinished_or_damaged_chunks(field, service, tmp_path, capsys):
    Table(field.radio).write(tmp_path / "radio.fits")
    command = ["match", str(tmp_path / "radio.fits"), "--against", service.url, "--table", "sim.wise"]
    command += ["-o", str(tmp_path / "out.fits"), "--chunk-rows", "40", "--retries", "1"]
    service.faults = [None, None, 503, 503]
    assert main(command) == 1
    assert "HTTP 503" in capsys.readouterr().err
    assert not (tmp_path / "out.fits").exists()

    finished = {upload["cone_ra"][0] for upload in service.uploads[:2]}
    next((tmp_path / "cache").rglob("*.parquet")).write_bytes(b"damaged")
    service.uploads.clear()
    assert main(command) == 0
    assert len(finished & {u["cone_ra"][0] for u in service.uploads if len(u) == 40}) == 1


def test_a_refusal_is_reported_and_not_repeated(field, service):
    service.faults = ["refusal"]
    with pytest.raises(AgnzError, match="uploads are off"):
        match(field.radio, service.url, table="sim.wise")
    assert len(service.uploads) == 1
    with pytest.raises(AgnzError, match=r"404.*check the address"):
        match(field.radio, service.url + "/elsewhere", table="sim.wise")


@pytest.mark.parametrize(
    "fault",
    [
        (400, b"uploads are off\n"),
        (500, b"uploads are off"),
        (200, b"uploads are off"),
        (500, REFUSAL),
        (503, REFUSAL),
        (200, REFUSAL),
        (502, b"<html><style>p {}</style><p>uploads\n are <b>off</b></p></html>"),
    ],
)
def test_the_services_reason_is_shown(field, service, fault):
    service.faults = [fault] * 2
    with pytest.raises(AgnzError, match=r": uploads are off|\(uploads are off"):
        match(field.radio, service.url, table="sim.wise", retries=1)


@pytest.mark.parametrize(
    "fault",
    ["stall", 504, 202, (500, b"Query timed out"), (400, REFUSAL.replace(b"uploads are off", b"Time out!"))],
)
def test_a_time_out_halves_the_chunks_from_then_on(field, service, fault):
    service.patience, service.when_slow, service.takes_jobs = 40, fault, False
    result = match(field.radio, service.url, table="sim.wise", chunk_rows=60, retries=0, timeout=1.5)
    assert_same(result, match(field.radio, field.reference))
    assert sum(len(upload) > 40 for upload in service.uploads) == 1


def test_a_service_that_is_too_slow_for_one_position_is_given_up(field, service):
    service.patience, service.when_slow, service.takes_jobs = 0, 504, False
    with pytest.raises(AgnzError, match=r"HTTP 504.*timeout="):
        match(field.radio, service.url, table="sim.wise", retries=1)
    assert len(service.uploads) < 12
    service.patience, service.uploads = np.inf, []
    match(field.radio, service.url, table="sim.wise")
    assert len(service.uploads) < 4


@pytest.mark.parametrize("fault", [None, "aborted", "out of time", "stall"])
def test_a_large_upload_is_a_job_which_is_deleted_and_may_be_halved(field, service, monkeypatch, fault):
    monkeypatch.setattr(archives, "LARGEST_SYNCHRONOUS", 50)
    service.patience, service.when_slow = 100 if fault else np.inf, fault
    result = match(field.radio, service.url, table="sim.wise", timeout=1.5 if fault == "stall" else 60)
    assert_same(result, match(field.radio, field.reference))
    assert service.paths.count("/tap/async") >= (3 if fault else 1)
    assert not service.jobs


def test_a_jobs_error_is_shown(field, service, monkeypatch):
    monkeypatch.setattr(archives, "LARGEST_SYNCHRONOUS", 50)
    service.patience, service.when_slow = 0, "refusal"
    with pytest.raises(AgnzError, match="the disk is full"):
        match(field.radio, service.url, table="sim.wise")
    assert not service.jobs


def test_replies_with_no_rows_leave_sources_unmatched_and_not_faint(service):
    result = match({"ra": [10.0, 20.0], "dec": [5.0, 5.0]}, service.url, table="sim.wise", size=0)
    assert list(result.table["match_flags"]) == [MatchFlag.UNMATCHED | MatchFlag.NO_COVERAGE] * 2
    assert result.arrow["w1mpro"].null_count == 2


def test_only_positions_leave_the_machine(field, service):
    radio = {**field.radio, "unpublished_name": np.full(12, "secret source")}
    address = service.url.replace("://", "://me:hunter2@")
    result = match(radio, address, table="sim.wise")
    assert {tuple(upload.colnames) for upload in service.uploads} == {("cone_ra", "cone_dec")}
    assert not any(b"secret" in body or b"unpublished" in body for body in service.bodies)
    assert "hunter2" not in str(result.meta)


@pytest.mark.parametrize("option", ["table", "reference_ra", "magnitude", "keep"])
def test_users_text_never_enters_a_query(field, service, option):
    text = 'my table\'s "odd" name'
    options = {"table": "sim.wise", "reference_ra": "ra", "reference_dec": "dec"}
    with pytest.raises(AgnzError, match="odd"):
        match(field.radio, service.url, **options | {option: [text] if option == "keep" else text})
    assert service.queries
    assert not service.uploads
    assert not any("odd" in query for query in service.queries)


@pytest.mark.parametrize(
    ("name", "columns", "limit"),
    [
        ("allwise", "designation ra dec w1mpro w1sigmpro", 16.9),
        ("catwise", "source_name ra dec w1mpro w1sigmpro ab_flags", 17.7),
        ("allwise-cds", "AllWISE RAJ2000 DEJ2000 W1mag e_W1mag", 16.9),
        ("catwise-cds", "Name RA_ICRS DE_ICRS W1mproPM e_W1mproPM", 17.7),
    ],
)
def test_presets_ask_for_their_own_columns_and_know_their_depth(field, monkeypatch, name, columns, limit):
    names, preset = [*columns.split(), "unwanted"], archives.PRESETS[name]
    table = dict(zip(names, field.reference.values(), strict=False))
    table[names[3]] = table[names[3]] + 0.5
    with StandIn(table, name=preset.table, positions=names[1:3]) as server:
        monkeypatch.setitem(archives.PRESETS, name, replace(preset, url=server.url))
        result = match(field.radio, name).table
    assert "unwanted" not in result.colnames
    assert set(result[names[3]][result["match_flags"] & MatchFlag.INFRARED_FAINT > 0]) == {limit}


@pytest.mark.parametrize(
    ("name", "survey", "columns"),
    [
        ("legacy", "legacy", "ls_id ra dec flux_w1 flux_ivar_w1"),
        ("panstarrs", "ps1", "objID RAJ2000 DEJ2000 imag e_imag iKmag"),
        ("gaia", "gaia", "source_id ra dec phot_g_mean_mag phot_g_mean_flux_over_error"),
    ],
)
def test_optical_presets_give_what_a_file_gives(field, monkeypatch, name, survey, columns):
    names, preset = columns.split(), archives.PRESETS[name]
    table = dict(zip(names, field.reference.values(), strict=False))
    with StandIn(table, name=preset.table, positions=names[1:3]) as server:
        monkeypatch.setitem(archives.PRESETS, name, replace(preset, url=server.url))
        remote = match(field.radio, name).arrow
    wanted = [names[0], *names[3:], f"match_flags_{survey}"]
    assert remote.select(wanted).to_pylist() == match(field.radio, table).arrow.select(wanted).to_pylist()
    assert remote[names[0]].null_count < 9


def test_a_file_named_like_an_archive_is_read_and_nothing_is_sent(field, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Table(field.reference).write("allwise", format="fits")
    assert match(field.radio, "allwise").reading["reference"] == "allwise"
    with pytest.raises(AgnzError, match="neither a file nor one of the archives"):
        match(field.radio, "alwise")


def test_against_a_real_tap_server(require):
    with socket.socket() as probe:
        require(probe.connect_ex(("127.0.0.1", DACHS_PORT)) == 0, "no DaCHS; run .ci/start-dachs as root")
    url = f"http://127.0.0.1:{DACHS_PORT}/tap"
    everything = archives.TapClient(url, timeout=60, retries=0).query("SELECT * FROM sim.wise")
    rng = np.random.default_rng(0)
    ra, dec = (everything[name].to_numpy() for name in ("ra", "dec"))
    hosts = np.concatenate(
        [np.argsort(-dec)[:5], np.argsort(np.abs(ra - 180))[-10:], rng.choice(len(ra), 15)]
    )
    ra, dec = simulate.scatter(ra[hosts], dec[hosts], 0.7, 0.7, rng)
    radio = {
        "ra": np.append(ra, rng.uniform(-0.2, 0.2, 15)),
        "dec": np.append(dec, rng.uniform(-0.2, 0.2, 15)),
    }
    options = {"position_error": 0.7, "size": 0}
    local = match(radio, everything, **options)
    assert local.quality["all"].n_matched >= 28
    assert local.flag_counts["infrared_faint"] > 0
    assert_same(match(radio, url, table="sim.wise", chunk_rows=300, **options), local, "designation")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(archives, "MAX_ROWS", 400)
        patch.setattr(archives, "LARGEST_SYNCHRONOUS", 300)
        assert_same(match(radio, url, table="sim.wise", **options), local, "designation")
    with pytest.raises(AgnzError, match="no_such_column"):
        client = archives.TapClient(url, timeout=60, retries=0)
        client.query("SELECT no_such_column FROM sim.wise", (np.zeros(600), np.zeros(600)))
    with pytest.raises(AgnzError, match=r"sim\.wise"):
        match(radio, url, table="sim.other")
