"""The glowacki2017 models on simulated sources, beside a plain SciPy version of the same job."""

import tempfile
from pathlib import Path

import numpy as np
from scipy import stats

import agnz
from agnz.catalogue import as_arrow, write_table
from agnz.models.glowacki.classifiers import colours_of
from agnz.models.glowacki.estimators import Z_MAX
from agnz.models.glowacki.largess import CENTRES
from agnz.photometry import typical_error
from benchmarks.harness import AGNZ, SHARED, is_quick, measure, print_table, run_command
from benchmarks.redshift import LEVELS

LARGESS = SHARED / "data/published/largess/jhyc_wise_spec.txt"
BANDS = ("w1", "w2", "w3")


def simulated_catalogue(model, n_rows):
    photometry = model.draw(n_rows, np.random.default_rng(0)).photometry
    columns = {}
    for band, flux, error in zip(BANDS, photometry.flux, photometry.error, strict=True):
        error[:] = typical_error(band, flux)
        columns[f"{band}mpro"], columns[f"{band}sigmpro"] = photometry.magnitude(band, "vega")
    return as_arrow(columns)


def with_scipy(model, table):
    """A KDE over as many sources as LARGESS has, then each band's quantiles from a grid of 500 redshifts."""
    rng, z = np.random.default_rng(0), np.linspace(0, Z_MAX, 500)
    sizes = zip(model.classifier.densities, (5612, 802, 1513), strict=True)
    kdes = [stats.gaussian_kde(density.draw(size, rng)) for density, size in sizes]
    curves = stats.norm.pdf(z, model.estimator.means[..., None], model.estimator.sigmas[..., None])
    values, errors = (np.column_stack([table[band + kind] for band in BANDS]) for kind in ("mpro", "sigmpro"))

    def work():
        classes = np.column_stack([kde(colours_of(values)) for kde in kdes])
        for band in (0, 1):
            bins = stats.norm.pdf(CENTRES, values[:, band, None], errors[:, band, None])
            weights = (bins[:, :, None] * classes[:, None]).reshape(len(values), -1)
            for below in np.cumsum(weights @ curves[band].reshape(-1, len(z)), axis=1):
                np.interp(LEVELS * below[-1], below, z)

    return len(values) / measure(work, repeats=1).wall


def timings(n_rows, folder):
    model = agnz.load("glowacki2017")
    table = simulated_catalogue(model, n_rows)
    baseline = with_scipy(model, table.slice(0, 2000))
    yield "SciPy, quantiles alone", 2000, 2000 / baseline, baseline, 1.0

    def row(name, size, seconds):
        return name, size, seconds, size / seconds, size / seconds / baseline

    some = table.slice(0, 200_000)
    variants = {"glowacki2017": None, "glowacki2017-lda": None, "glowacki2017-quadratic": None}
    for name, largess in (variants | ({"glowacki2017-knn": LARGESS} if LARGESS.exists() else {})).items():
        variant = agnz.load(name, largess=largess)
        yield row(f"Python, {name}", len(some), measure(lambda m=variant: m.predict(some), repeats=1).wall)
    for size in (10, n_rows):
        source = folder / f"{size}.fits"
        write_table(table.slice(0, size), source)
        cost = run_command(
            AGNZ, "predict", source, "--model", "glowacki2017", "-o", folder / f"out{size}.fits"
        )
        yield row("agnz predict, FITS to FITS", size, cost.wall)


def main():
    n_rows = 20_000 if is_quick(__doc__) else 1_000_000
    with tempfile.TemporaryDirectory() as folder:
        header = ["Run", "Rows", "Seconds", "Rows a second", "Times SciPy"]
        print_table("glowacki2017 on simulated sources", header, timings(n_rows, Path(folder)))


if __name__ == "__main__":
    main()
