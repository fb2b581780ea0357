"""The cost of each operation on a batch of p(z), on one thread, beside a NumPy grid of 1,001 points."""

import numpy as np

from agnz.core.threads import set_threads
from agnz.redshift import MixturePDF, QuantilePDF
from benchmarks.harness import is_quick, measure, print_table

LEVELS = np.array([0.00135, 0.02275, 0.15865, 0.5, 0.84135, 0.97725, 0.99865])
Z_MIN, Z_MAX = 0.3, 5.5
EDGES = [-np.inf, 2.2, 3.5, np.inf]


def simulated_components(n_rows, size, fading):
    """Weights that fall by a factor of e every `fading` components; widths of 0.02 to 0.5 in ln z."""
    rng = np.random.default_rng(0)
    shape = (n_rows, size)
    weights = np.exp(-rng.uniform(0, size / fading, shape))
    sigmas = np.exp(rng.uniform(np.log(0.02), np.log(0.5), shape))
    return weights, rng.normal(rng.uniform(-0.5, 1.2, (n_rows, 1)), 0.4, shape), sigmas**2


def build(components):
    return MixturePDF.from_dense(*components, z_min=Z_MIN, z_max=Z_MAX, log_offset=0.0)


def predict(components):
    return build(components).describe(LEVELS, EDGES)


def on_a_grid(components):
    """Only the quantiles and the highest point."""
    z = np.linspace(Z_MIN, Z_MAX, 1001)
    for weights, means, variances in zip(*components, strict=True):
        density = (
            np.exp(-0.5 * (np.log(z)[:, None] - means) ** 2 / variances) @ (weights / variances**0.5) / z
        )
        below = np.cumsum(density)
        np.interp(LEVELS * below[-1], below, z), z[density.argmax()]


def timings(components):
    n_rows = len(components[0])
    pdf = build(components)
    compact, truths, bins = QuantilePDF.from_pdf(pdf), np.full(n_rows, 1.5), np.linspace(Z_MIN, Z_MAX, 101)
    grid = np.linspace(Z_MIN, Z_MAX, 501)
    baseline = measure(lambda: on_a_grid([values[:50] for values in components]), repeats=1).cpu / 50
    for name, work in {
        "all that predict needs": lambda: predict(components),
        "from_dense": lambda: build(components),
        "describe": lambda: pdf.describe(LEVELS, EDGES),
        "7 exact quantiles and peaks": lambda: pdf.summary(LEVELS),
        "peaks": pdf.peaks,
        "3 ranges": lambda: pdf.bin_probabilities(EDGES),
        "CRPS": lambda: pdf.crps(truths),
        "100 bins": lambda: pdf.bin_probabilities(bins),
        "500 bins, not exact": lambda: pdf.bin_probabilities(grid, exact=False),
        "density at 501 points": lambda: pdf.density(grid),
        "to the compact form": lambda: QuantilePDF.from_pdf(pdf),
        "compact: 7 quantiles and peaks": lambda: compact.summary(LEVELS),
        "compact: 100 bins": lambda: compact.bin_probabilities(bins),
    }.items():
        seconds = measure(work).cpu / n_rows
        yield name, 1e6 * seconds, baseline / seconds


def main():
    n_rows = 256 if is_quick(__doc__) else 8192
    set_threads(1)
    for size, fading in ((60, 1.8), (500, 8.0)):
        components = simulated_components(n_rows, size, fading)
        kept = len(build(components).components.weights) / n_rows
        title = f"p(z) from {size} simulated components, of which {kept:.0f} are stored"
        print_table(title, ["Operation", "µs a row", "Times the NumPy grid"], timings(components))


if __name__ == "__main__":
    main()
