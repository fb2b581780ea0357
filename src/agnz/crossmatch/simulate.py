"""Simulated skies with a known truth, for judging a match: hosts among unrelated sources."""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from agnz.catalogue import as_arrow
from agnz.core.arrays import Floats, Ints
from agnz.core.columns import floats
from agnz.core.files import PathLike
from agnz.crossmatch.cones import ARCSEC, displace
from agnz.crossmatch.result import MatchResult

NO_HOST = -1
# Per square arcsec: 747,634,026 sources on the sky.
ALLWISE_DENSITY = 747_634_026 / (41_253 * 3600**2)

type Columns = dict[str, Any]


class SimulatedField(NamedTuple):
    """`host` is, for each radio source, the `source_id` of its host in the reference."""

    radio: Columns
    reference: Columns
    host: Ints

    def cut_out(self, radius: float) -> SimulatedField:
        """As an archive returns it: each source's neighbours within `radius` arcsec, repeats and all."""
        found = _tree(self.reference).query_ball_point(_tree(self.radio).data, radius * ARCSEC)
        rows = np.concatenate(found).astype(int)
        return self._replace(reference={name: column[rows] for name, column in self.reference.items()})

    def nearest(self) -> tuple[Ints, Floats]:
        """Each source's nearest `source_id` and its distance in arcsec, found with SciPy."""
        chord, row = _tree(self.reference).query(_tree(self.radio).data)
        return self.reference["source_id"][row], 2 * np.arcsin(chord / 2) / ARCSEC

    def true_quality(self, chosen: Ints) -> tuple[float, float]:
        """The reliability and completeness of a choice of `source_id` for each source."""
        correct = np.sum((chosen == self.host) & (chosen != NO_HOST))
        return correct / max(np.sum(chosen != NO_HOST), 1), correct / np.sum(self.host != NO_HOST)

    def quality_within(self, radius: float) -> tuple[float, float]:
        """The true reliability and completeness of taking the nearest source within `radius` arcsec."""
        nearest, distance = self.nearest()
        return self.true_quality(np.where(distance <= radius, nearest, NO_HOST))

    def best_fixed_radius(self, reliability: float) -> float:
        """The greatest true completeness of any radius whose true reliability is at least the one given."""
        nearest, distance = self.nearest()
        correct = np.cumsum((nearest == self.host)[np.argsort(distance)])
        reliable = correct / np.arange(1, len(correct) + 1) >= reliability
        return correct[reliable].max(initial=0) / np.sum(self.host != NO_HOST)


def chosen_ids(result: MatchResult, column: str = "source_id") -> Ints:
    return np.nan_to_num(floats(result.arrow[column]), nan=NO_HOST).astype(int)


def unit_vectors(ra: Floats, dec: Floats) -> Floats:
    ra, dec = np.radians(ra), np.radians(dec)
    return np.column_stack([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)])


def _tree(table: Columns) -> KDTree:
    return KDTree(unit_vectors(table["ra"], table["dec"]))


def scatter(
    ra: Floats, dec: Floats, sigma_east: Any, sigma_north: Any, rng: Generator
) -> tuple[Floats, Floats]:
    east, north = rng.normal(0, sigma_east, len(ra)), rng.normal(0, sigma_north, len(ra))
    return displace(ra, dec, np.hypot(east, north), np.arctan2(east, north))


def field_magnitudes(n: int, rng: Generator) -> Floats:
    """W1 with counts that rise by 0.35 dex a magnitude and roll off near 17."""
    return 17.4 - rng.exponential(1 / (0.35 * np.log(10)), n) + rng.normal(0, 0.3, n)


def wise_table(ra: Floats, dec: Floats, w1: Floats) -> Columns:
    error, detected = np.clip(0.2 * 10 ** (0.4 * (w1 - 17.2)), 0.02, 0.5), w1 < 15
    return {
        "source_id": np.arange(len(ra)),
        "ra": ra,
        "dec": dec,
        "w1mpro": w1,
        "w1sigmpro": error,
        "w2mpro": w1 - 0.3,
        "w2sigmpro": np.minimum(2 * error, 0.5),
        "w3mpro": np.minimum(w1 - 2.8, 12.2),
        "w3sigmpro": np.where(detected, 0.2, np.nan),
        "ph_qual": np.where(detected, "AABU", "ABUU"),
    }


def among_background(
    radio: Columns,
    host_ra: Floats,
    host_dec: Floats,
    host_w1: Floats,
    rng: Generator,
    *,
    hosted: float = 1.0,
    radius: float = 100.0,
    density: float = ALLWISE_DENSITY,
) -> SimulatedField:
    """Hosts in a Poisson field that covers discs of `radius` arcsec, and is no denser where they overlap.

    A share `hosted` of the hosts is kept; the rest stand for those too faint to be catalogued.
    """
    kept = rng.random(len(host_ra)) < hosted
    centre = np.repeat(np.arange(len(host_ra)), rng.poisson(density * np.pi * radius**2, len(host_ra)))
    distance, bearing = radius * np.sqrt(rng.random(len(centre))), rng.uniform(0, 2 * np.pi, len(centre))
    ra, dec = displace(radio["ra"][centre], radio["dec"][centre], distance, bearing)
    centres, first = np.unique(unit_vectors(radio["ra"], radio["dec"]), axis=0, return_index=True)
    own = first[KDTree(centres).query(unit_vectors(ra, dec))[1]] == centre
    reference = wise_table(
        np.append(host_ra[kept], ra[own]),
        np.append(host_dec[kept], dec[own]),
        np.append(host_w1[kept], field_magnitudes(own.sum(), rng)),
    )
    return SimulatedField(radio, reference, np.where(kept, np.cumsum(kept) - 1, NO_HOST))


def simulated_field(
    n: int,
    seed: int = 0,
    *,
    error: float = 1.0,
    hosted: float = 0.7,
    side: float | None = None,
    **background: float,
) -> SimulatedField:
    """Compact radio sources with true errors, all over the sky or in a square of `side` degrees."""
    rng = np.random.default_rng(seed)
    ra, dec = rng.uniform(0, 360, n), np.degrees(np.arcsin(rng.uniform(-1, 1, n)))
    if side:
        ra, dec = rng.uniform(0, side, (2, n))
    radio: Columns = dict(zip(("ra", "dec"), scatter(ra, dec, error, error, rng), strict=True))
    radio |= {"ra_err_arcsec": np.full(n, error), "dec_err_arcsec": np.full(n, error)}
    radio |= {"size_arcsec": np.zeros(n), "radio_flux_mjy": 10 ** rng.uniform(0.5, 2.5, n)}
    return among_background(radio, ra, dec, rng.normal(15, 1.1, n), rng, hosted=hosted, **background)


def survey_field(
    path: PathLike, seed: int = 0, *, extra_error: tuple[float, float] | None = None, hosted: float = 1.0
) -> SimulatedField:
    """A survey's real radio positions and hosts, with `extra_error` arcsec (RA, Dec) added if given."""
    table = as_arrow(path)
    columns = np.array([floats(table[name]) for name in ("ra", "dec", "radio_ra", "radio_dec", "w1mpro")])
    # A host listed over 3 arcmin from its source is beyond any search.
    is_near = np.linalg.norm(unit_vectors(*columns[:2]) - unit_vectors(*columns[2:4]), axis=1) < 180 * ARCSEC
    (ra, dec, radio_ra, radio_dec, w1), rng = columns[:, is_near], np.random.default_rng(seed)
    radio = {"ra": radio_ra, "dec": radio_dec}
    if extra_error:
        radio["ra"], radio["dec"] = scatter(radio_ra, radio_dec, *extra_error, rng)
        radio["ra_err_arcsec"], radio["dec_err_arcsec"] = (np.full(len(ra), error) for error in extra_error)
    return among_background(radio, ra, dec, w1, rng, hosted=hosted, radius=180.0)
