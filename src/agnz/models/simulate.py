"""Noisy catalogues drawn from a model."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from agnz.core.columns import make_table
from agnz.core.errors import AgnzError
from agnz.models.base import Model
from agnz.models.registry import load
from agnz.photometry import WISE, Band, Photometry, to_table, typical_error

if TYPE_CHECKING:
    from astropy.table import Table


MAX_ROWS = 10**10
_ROWS_AT_ONCE = 65_536


def observed(
    truth: Photometry, bands: Sequence[Band], rng: np.random.Generator, noise: float = 1.0
) -> Photometry:
    """`truth` in `bands`, with `noise` times each survey's typical errors.

    As in AllWISE, a W3 or W4 flux under twice its error becomes an upper limit. Other bands keep the
    measured flux, as forced photometry does.
    """
    flux = truth.flux[[truth.index(band.name) for band in bands]]
    error = noise * np.array([typical_error(band, row) for band, row in zip(bands, flux, strict=True)])
    flux = flux + error * rng.standard_normal(flux.shape)
    is_limit = np.array([[band.name in WISE[2:]] for band in bands]) & (flux < 2 * error) & (error > 0)
    flux = np.where(is_limit, np.maximum(flux, 0) + 2 * error, flux)
    names = tuple(band.name for band in bands)
    return Photometry(names, flux, np.where(is_limit, flux / 2, error), is_limit, truth.flags)


def simulated_chunks(
    model: Model,
    rows: int,
    *,
    seed: int = 0,
    bands: Sequence[str] | None = None,
    noise: float = 1.0,
    class_fractions: Any = None,
) -> Iterator[pa.Table]:
    """The catalogue of `simulate`, in pieces; at least one."""
    if not (isinstance(rows, int | np.integer) and 0 <= rows <= MAX_ROWS):
        raise AgnzError(f"the number of rows must be a whole number from 0 to {MAX_ROWS:,}, not {rows!r}")
    if not 0 < noise < np.inf or seed < 0:
        raise AgnzError(f"the noise must be positive and the seed not negative; they are {noise} and {seed}")
    known = {band.name.lower(): band for band in model.request.bands}
    if unknown := [name for name in bands or () if name.lower() not in known]:
        raise AgnzError(f"the model {model.name} has no band {unknown[0]}; it has {', '.join(known)}")
    chosen = [known[name] for name in dict.fromkeys(name.lower() for name in bands or known)]
    if isinstance(class_fractions, str) and class_fractions.lower() == "equal":
        class_fractions = dict.fromkeys(model.classes, 1.0)
    options = {} if class_fractions is None else {"class_fractions": class_fractions}
    rng, labels = np.random.default_rng(seed), np.array([name.upper() for name in model.classes])
    for start in range(0, max(rows, 1), _ROWS_AT_ONCE):
        n = min(_ROWS_AT_ONCE, rows - start)
        draws = model.draw(n, rng, **options)
        truth = make_table(
            {
                "simulated_id": (np.arange(start, start + n), None, f"A source simulated from {model.name}"),
                "z_spec": (np.ma.masked_invalid(draws.z), None, "The true redshift of the simulated source"),
                "spec_class": (labels[draws.class_index], None, "Its true class"),
            }
        )
        photometry = to_table(observed(draws.photometry, chosen, rng, noise), chosen)
        yield pa.Table.from_arrays(
            truth.columns + photometry.columns, schema=pa.schema([*truth.schema, *photometry.schema])
        )


def simulate(model: Any, rows: int, **options: Any) -> Table:
    """A catalogue of `rows` simulated sources, with their true `z_spec` and `spec_class`.

    `model` is a model, its name or its file. Options: `seed`; `bands`, by default all of the model's;
    `noise`, a factor on each survey's typical errors; `class_fractions`.
    """
    from agnz.catalogue import to_astropy

    table = to_astropy(pa.concat_tables(simulated_chunks(load(model), rows, **options)))
    table.meta["simulated"] = True
    return table
