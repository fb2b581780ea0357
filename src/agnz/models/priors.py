"""Priors that a trained model holds or that a user sets: number counts, class fractions and N(z)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from agnz.core.arrays import Floats
from agnz.core.errors import AgnzError


@dataclass(frozen=True, eq=False)
class Counts:
    """Sources per magnitude of `band` (AB): `density` is (classes, len(magnitudes)), and positive.

    Class fractions and simulated sources are those of a sample within `span`, by default the whole table.
    """

    band: str
    magnitudes: Floats
    density: Floats
    span: tuple[float, float] | None = None

    def __getitem__(self, row: int) -> Counts:
        return replace(self, density=self.density[row, None])

    def scaled(self, factors: Floats | float) -> Counts:
        return replace(self, density=self.density * factors)

    @property
    def sample_span(self) -> tuple[float, float]:
        return self.span or (float(self.magnitudes[0]), float(self.magnitudes[-1]))

    def log_at(self, magnitudes: Floats) -> Floats:
        """(classes, n). Beyond the table, the counts at its end."""
        return np.array([np.interp(magnitudes, self.magnitudes, np.log(row)) for row in self.density])

    @property
    def totals(self) -> Floats:
        magnitudes = np.linspace(*self.sample_span, 201)
        return np.asarray(np.trapezoid(np.exp(self.log_at(magnitudes)), magnitudes))


@dataclass(frozen=True, eq=False)
class RedshiftPrior:
    """dN/dz as (len(magnitudes), len(z)), at magnitudes in `band`. Without a band it has one row."""

    z: Floats
    density: Floats
    magnitudes: Floats
    band: str | None = None

    def at(self, z: Floats, magnitude: float = 0.0) -> Floats:
        """Normalised to one source, and 0 beyond the table's redshifts."""
        row = np.array([np.interp(magnitude, self.magnitudes, column) for column in self.density.T])
        return np.interp(z, self.z, row / np.trapezoid(row, self.z), left=0.0, right=0.0)


def read_curve(source: Any, axis: str, what: str) -> tuple[Floats, Floats]:
    """The columns `axis` and `density` of a table or file, sorted and checked."""
    from agnz.catalogue import as_arrow, find_column
    from agnz.core.columns import floats

    table = as_arrow(source)
    names = find_column(table.schema, axis), find_column(table.schema, "density", "dndz", "nz", "counts")
    if None in names:
        raise AgnzError(
            f"{what} needs the columns {axis} and density; it has {', '.join(table.column_names)}"
        )
    x, density = (floats(table[name]) for name in names)
    order = np.argsort(x)
    x, density = x[order], density[order]
    if len(x) < 2 or not (np.isfinite([x, density]).all() and (np.diff(x) > 0).all()):
        raise AgnzError(f"{what} needs two or more rows, with no empty cell and no {axis} twice")
    if density.min() < 0 or not density.any():
        raise AgnzError(f"the density of {what} must not be negative, nor zero everywhere")
    return x, density


def read_redshift_prior(source: Any) -> RedshiftPrior:
    z, density = read_curve(source, "z", "a redshift prior")
    return RedshiftPrior(z, density[None], np.zeros(1))


def read_counts(band: str, sources: Mapping[str, Any], classes: Sequence[str]) -> Counts:
    """From a table of magnitude and density for each class."""
    if set(sources) != set(classes):
        raise AgnzError(
            f"number counts are needed for each of {', '.join(classes)}, not {', '.join(sources)}"
        )
    curves = [read_curve(sources[name], "magnitude", f"the number counts of {name}") for name in classes]
    magnitudes = np.linspace(min(x[0] for x, _ in curves), max(x[-1] for x, _ in curves), 201)
    logs = [np.interp(magnitudes, x, np.log(np.maximum(density, 1e-30))) for x, density in curves]
    return Counts(band, magnitudes, np.exp(logs))


def wanted_fractions(given: Any, classes: Sequence[str], present: Floats) -> Floats:
    """`given` is "equal" or {class: share}. Classes left out share the rest as they do at `present`."""
    if isinstance(given, str) and given.lower() == "equal":
        return np.full(len(classes), 1 / len(classes))
    shares = {str(name).lower(): share for name, share in given.items()} if isinstance(given, Mapping) else {}
    are_numbers = all(
        isinstance(share, int | float | np.number) and 0 <= share < np.inf for share in shares.values()
    )
    if not shares or not are_numbers or shares.keys() - set(classes):
        raise AgnzError(
            f"class fractions are 'equal', or shares from 0 up of {', '.join(classes)}; not {given!r}"
        )
    fractions = np.array([shares.get(name, 0.0) for name in classes], np.float64)
    if (others := present * [name not in shares for name in classes]).any():
        if fractions.sum() > 1 + 1e-9:
            raise AgnzError(
                f"the class fractions sum to over 1; give a share for each of {', '.join(classes)}"
            )
        fractions += max(1 - fractions.sum(), 0) * others / others.sum()
    if not fractions.any():
        raise AgnzError("the class fractions are all zero")
    return np.asarray(fractions / fractions.sum())
