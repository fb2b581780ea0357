"""The mixture kernel against batched NumPy, and one EM iteration against pygmmis. All rows are simulated."""

import logging
import tracemalloc
from collections.abc import Iterator
from functools import partial

import numpy as np

from agnz import ExtremeDeconvolution
from agnz.mixture import Mixture, Observations, condition, expectation
from benchmarks.harness import is_quick, measure, print_table

COMPONENTS = 60


def problem(rows: int, dims: int) -> tuple[Mixture, np.ndarray, np.ndarray]:
    """The components overlap, so that EM can skip next to none of them."""
    rng = np.random.default_rng(0)
    axes = rng.normal(size=(COMPONENTS + rows, dims, 3 * dims)) / np.sqrt(3 * dims)
    covariances, noise = np.split(axes @ axes.mT, [COMPONENTS])
    mixture = Mixture(np.zeros(COMPONENTS), 0.5 * rng.normal(size=(COMPONENTS, dims)), 0.4 * covariances)
    scatter = np.matvec(axes[COMPONENTS:], rng.normal(size=(rows, 3 * dims)))
    return mixture.normalised(), mixture.sample(rows, rng)[0] + 0.4 * scatter, 0.4**2 * noise


def by_numpy(mixture: Mixture, values: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The same job, with one batched Cholesky factorisation for each component."""
    log_joint, moments = [], []
    for log_weight, mean, covariance in zip(
        mixture.log_weights, mixture.means, mixture.covariances, strict=True
    ):
        roots = np.linalg.cholesky(covariance[1:, 1:] + noise[:, 1:, 1:])
        sides = np.stack(np.broadcast_arrays(values[:, 1:] - mean[1:], covariance[0, 1:]), axis=-1)
        residual, cross = np.moveaxis(np.linalg.solve(roots, sides), -1, 0)
        log_root = np.log(np.sqrt(2 * np.pi) * np.diagonal(roots, axis1=1, axis2=2)).sum(1)
        log_joint.append(log_weight - 0.5 * (residual**2).sum(1) - log_root)
        moments.append((mean[0] + (cross * residual).sum(1), covariance[0, 0] - (cross**2).sum(1)))
    return np.logaddexp.reduce(log_joint)


def kernel_row(name: str, dims: int, rows: int) -> list[object]:
    mixture, values, noise = problem(rows, dims)
    values[:, 0] = np.nan
    ours = measure(lambda: condition(mixture, Observations(values, noise), targets=[0]), repeats=5).wall
    theirs = measure(lambda: by_numpy(mixture, values, noise), repeats=2, warm_up=False).wall
    found = condition(mixture, Observations(values[:100], noise[:100])).log_density
    np.testing.assert_allclose(found, by_numpy(mixture, values[:100], noise[:100]))
    return [name, 1e9 * ours / rows / COMPONENTS, 1e9 * theirs / rows / COMPONENTS, theirs / ours]


def fit(start: Mixture, values: np.ndarray, noise: np.ndarray, iterations: int) -> None:
    given = {f"{name}_init": getattr(start, name) for name in ("weights", "means", "covariances")}
    ExtremeDeconvolution(COMPONENTS, max_iter=iterations, tol=0, **given).fit(values, noise)


def pygmmis_fit(start: Mixture, values: np.ndarray, noise: np.ndarray, iterations: int) -> None:
    import pygmmis

    logging.getLogger("pygmmis").setLevel(logging.ERROR)
    peer = pygmmis.GMM(COMPONENTS, start.dims)
    peer.amp[:], peer.mean[:], peer.covar[:] = start.weights, start.means, start.covariances
    pygmmis.fit(peer, values, covar=noise, init_method="none", miniter=iterations, maxiter=iterations, tol=0)


def em_row(dims: int, rows: int) -> list[object]:
    """The peer's start-up is taken off its time, as the difference of two runs. Ours is left in."""
    arguments = problem(rows, dims)
    ours = measure(lambda: fit(*arguments, 20)).wall / 20
    short, long = (
        measure(lambda n=n: pygmmis_fit(*arguments, n), repeats=1, warm_up=False).wall for n in (1, 3)
    )
    return [dims, 1e3 * ours, 1e3 * (long - short) / 2, (long - short) / 2 / ours]


def precision_row(dims: int, rows: int) -> list[object]:
    """An E step on rows with gaps: exactly, and as training takes it."""
    mixture, values, noise = problem(rows, dims)
    values[np.random.default_rng(0).random(values.shape) < 0.2] = np.nan
    given = mixture, Observations(values, noise), np.ones(rows)
    double, single = (measure(partial(expectation, *given, negligible=cut)).cpu for cut in (1e-14, 1e-4))
    return [dims, 1e6 * double / rows, 1e6 * single / rows, double / single]


def scaling_rows(sizes: list[int]) -> Iterator[list[object]]:
    for rows in sizes:
        arguments = problem(rows, 7)
        tracemalloc.start()
        seconds = measure(lambda arguments=arguments: fit(*arguments, 3), repeats=1, warm_up=False).wall
        extra = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield [rows, 1e6 * seconds / 3 / rows, (arguments[1].nbytes + arguments[2].nbytes) / 1e6, extra / 1e6]


if __name__ == "__main__":
    quick = is_quick(__doc__)
    n = 300 if quick else 10_000
    print_table(
        f"The kernel: {10 * n:,} rows, {COMPONENTS} components, ns for each row and component",
        ["Bands", "agnz", "Batched NumPy", "Ratio"],
        (kernel_row(name, dims, 10 * n) for name, dims in [("SDSS", 5), ("SDSS+WISE", 7), ("All 13", 13)]),
    )
    print_table(
        f"One EM iteration: {n:,} rows, {COMPONENTS} components, ms",
        ["Dimensions", "agnz", "pygmmis", "Ratio"],
        (em_row(dims, n) for dims in ([3] if quick else [3, 7, 14])),
    )
    print_table(
        f"An E step: {COMPONENTS} components, a fifth of the values missing, us a row",
        ["Dimensions", "Double precision", "Single precision", "Ratio"],
        (precision_row(dims, n) for dims in (7, 14, 21)),
    )
    print_table(
        "EM on more rows, in 7 dimensions",
        ["Rows", "us a row and iteration", "Data, MB", "Peak beyond the data, MB"],
        scaling_rows([n, 10 * n, 100 * n]),
    )
