from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import qp
from astropy.io import fits

import agnz
from agnz.catalogue import write_table
from agnz.pipeline import open_predictions, pdf_files, read_pdf, write_pdf
from agnz.redshift.quantiles import CDF_ERROR_BOUND
from tests.pipeline.samples import MODEL, assert_same, read

Z = np.linspace(0, 3, 97)


@pytest.mark.parametrize(("suffix", "threads"), [("fits", 1), ("parquet", 3), ("csv", 2)])
def test_a_directory_of_files_gives_the_result_of_one_table(sources, expected, suffix, threads):
    Path("many").mkdir()
    for name, rows in {"2": sources[:100], "3": sources[:0], "10": sources[100:]}.items():
        write_table(rows, f"many/{name}.{suffix}")
    agnz.set_threads(threads)
    counts = []
    outcome = agnz.predict_file("many", f"out.{suffix}", MODEL, progress=counts.append)
    assert_same(read(f"out.{suffix}"), expected.arrow)
    assert counts == [8192, 308]
    assert outcome.flags[agnz.Quality.NO_DATA] == 170


@pytest.mark.filterwarnings("ignore:There are non-finite values")
@pytest.mark.filterwarnings("ignore:unclosed file.*pz.fits:ResourceWarning")  # left open by qp.read
@pytest.mark.parametrize("name", ["pz.hdf5", "pz.fits"])
def test_qp_opens_the_files(expected, name):
    agnz.predict_file("in.parquet", "out.fits", MODEL, pdf=name)
    ensemble, rows = qp.read(name), np.r_[0:40, 8180:8220]
    assert ensemble.npdf == len(expected)
    np.testing.assert_allclose(ensemble[rows].cdf(Z[1:]), expected.pdf[rows].cdf(Z[1:]), atol=0.02)
    np.testing.assert_array_equal(ensemble.ancil["zmode"], expected.table["z_peak"])
    np.testing.assert_array_equal(ensemble.ancil["p_lerg"], expected.table["p_lerg"])
    if name.endswith("fits"):
        with fits.open(name) as hdus:
            hdus.verify("exception")


@pytest.mark.parametrize("name", ["pz.parquet", "pz.hdf5", "pz.fits"])
def test_a_saved_result_streams_back_with_its_distributions(expected, name):
    agnz.predict_file("in.parquet", "out.csv", MODEL, pdf=name)
    stream = open_predictions("out.csv", pdf=name, keep=["ra"])
    result = agnz.Prediction.concatenate(list(stream))
    assert stream.meta["model_identity"] == expected.meta["model_identity"]
    assert result.arrow.schema.names[:2] == ["ra", "p_lerg"]
    assert_same(result.arrow, expected.arrow.select(result.arrow.schema.names))
    # A grid also moves probability, by up to half a step to its nearest point and a step from there.
    shift = 0 if name.endswith("parquet") else 1.5 * pdf_files.DEFAULT_STEP
    valid = expected.pdf.is_valid
    np.testing.assert_array_equal(result.pdf.is_valid, valid)
    below = result.pdf[valid].cdf(Z)
    assert np.all(below > expected.pdf[valid].cdf(Z - shift) - CDF_ERROR_BOUND)
    assert np.all(below < expected.pdf[valid].cdf(Z + shift) + CDF_ERROR_BOUND)


def test_the_compact_form_is_a_few_hundred_bytes_a_row(expected):
    write_pdf(expected, "pz.parquet")
    assert Path("pz.parquet").stat().st_size < 450 * len(expected)
    assert len(read_pdf("pz.parquet")) == len(expected)


@pytest.mark.parametrize("name", ["pz.parquet", "pz.hdf5", "pz.fits"])
def test_no_rows(sources, name):
    assert agnz.predict_file(sources[:0], "out.fits", MODEL, pdf=name).n_rows == 0
    [chunk] = open_predictions("out.fits", pdf=name)
    assert len(chunk) == len(chunk.pdf) == 0


@pytest.mark.parametrize("name", ["theirs.hdf5", "theirs.fits"])
def test_an_ensemble_that_qp_wrote_is_read(name):
    z = np.linspace(0, 2, 201)
    qp.Ensemble(qp.interp, data={"xvals": z, "yvals": np.array([z, 2 - z])}).write_to(name)
    np.testing.assert_allclose(read_pdf(name).quantile(0.5), [2**0.5, 2 - 2**0.5], atol=1e-3)


def test_a_result_is_not_paired_with_the_wrong_distributions(expected):
    few = expected[:100]
    write_pdf(few, "pz.parquet")
    few[::-1].write("sorted.fits")
    few[:50].write("cut.fits")
    with pytest.raises(agnz.AgnzError, match="sorted, edited"):
        list(open_predictions("sorted.fits", pdf="pz.parquet"))
    with pytest.raises(agnz.AgnzError, match="100 rows and the result 50"):
        open_predictions("cut.fits", pdf="pz.parquet")
    for wrong in ("cut.fits", "in.parquet"):
        with pytest.raises(agnz.AgnzError, match=r"p\(z\) file"):
            read_pdf(wrong)
    with pytest.raises(agnz.AgnzError, match="add model="):
        open_predictions("in.parquet")


@pytest.mark.parametrize("name", ["pz.parquet", "pz.hdf5", "pz.fits"])
def test_a_cut_off_file_is_refused(expected, name):
    write_pdf(expected[:200], name)
    Path(name).write_bytes(Path(name).read_bytes()[: Path(name).stat().st_size // 2])
    with pytest.raises(agnz.AgnzError, match=name):
        read_pdf(name)


def test_newer_formats_are_refused(expected, monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(pdf_files, "PDF_FORMAT", 99)
        write_pdf(expected[:3], "pz.parquet")
    with pytest.raises(agnz.AgnzError, match="upgrade"):
        read_pdf("pz.parquet")
    write_table(expected.arrow[:3], "out.fits", meta=expected.meta | {"result_format": 99})
    with pytest.raises(agnz.AgnzError, match="upgrade"):
        open_predictions("out.fits")


def test_a_prediction_in_memory_streams_in_the_same_chunks(expected):
    computed = open_predictions("in.parquet", model=MODEL, keep=[], summaries=False)
    assert "z_median" not in next(iter(computed)).arrow.schema.names
    sums = [list(s.map(lambda p: np.nansum(p.pdf.cdf(0.5)))) for s in (computed, open_predictions(expected))]
    assert sums[0] == sums[1]
    assert len(sums[0]) == 2


def test_only_a_few_chunks_are_held_at_once(sources):
    write_table(pa.concat_tables([sources] * 8), "long.fits")
    stream = open_predictions("long.fits", model=MODEL, summaries=False)
    chunks, read_so_far = stream.rows.chunks, []
    stream.rows.chunks = lambda *given: (read_so_far.append(1) or chunk for chunk in chunks(*given))
    agnz.set_threads(2)
    assert max(len(read_so_far) - done for done, _ in enumerate(stream)) == 3


def test_a_column_that_starts_blank_counts_in_any_order():
    rng, n = np.random.default_rng(0), 2600
    columns = {f"psfMag_{band}": rng.normal(19, 0.1, n) for band in "ugriz"}
    columns |= {f"psfMagErr_{band}": np.full(n, 0.03) for band in "ugriz"}
    table = pa.table(columns | {"ebv": np.zeros(n), "type": [None] * (n - 5) + ["GALAXY"] * 5})
    flags = []
    for order in (np.arange(n), np.arange(n)[::-1]):
        write_table(table.take(order), "ordered.csv", overwrite=True)
        [chunk] = open_predictions("ordered.csv", model="quasar", summaries=False)
        flags.append(chunk.arrow["quality_flags"].to_numpy()[order])
    np.testing.assert_array_equal(*flags)
    assert np.flatnonzero(flags[0] & agnz.Quality.EXTENDED).tolist() == list(range(n - 5, n))


@pytest.mark.parametrize("files", [["vega.fits", "ab.fits"], ["ab.fits", "vega.fits"]])
def test_one_file_in_another_convention_stops_the_run_wherever_it_comes(sources, files):
    write_table(sources[:3000], "vega.fits")
    offsets = {"w1mpro": 2.699, "w2mpro": 3.339, "w3mpro": 5.174}
    few = sources[3000:3100].to_pandas()
    write_table(few.assign(**{name: few[name] + offsets[name] for name in offsets}), "ab.fits")
    with pytest.raises(agnz.AgnzError, match=r"ab\.fits cannot be read as the other"):
        agnz.predict_file(files, "out.fits", "radio")
    assert not Path("out.fits").exists()
