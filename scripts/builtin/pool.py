"""Training rows in every filter, and the many catalogues that they could have appeared in."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields

import numpy as np

from agnz.mixture import Observations
from agnz.models.coordinates import REDSHIFT, Coordinates
from agnz.photometry import BANDS, SURVEYS, Photometry, typical_error
from scripts.builtin.completion import GALAXY, SOFTENINGS, STAR, complete
from scripts.builtin.spectra import FILTERS
from scripts.builtin.tables import Rows

_RADIO_SOFTENING = 1.0
# A galaxy that fits the templates worse than this has bad photometry. Others keep their real bands alone.
_WILD_CHI2 = 70.0
# Catalogues of detections list nothing fainter than this (AB).
_FAINTEST = {"gaia": 21.0, "twomass": 18.6}
_LIMITED = ("w3", "w4")
_VIEWS = 240
# Forced photometry, and deep fields, reach this many times fainter than a survey usually does.
_DEPTHS = (1.0, 1.0, 2.5)

Choices = Mapping[tuple[str, ...], float]


def bands_of(*surveys: str) -> tuple[str, ...]:
    return tuple(band for survey in surveys for band in SURVEYS[survey].bands)


LEGACY = ("decam_g", "decam_r", "decam_z")
OTHER_OPTICAL: Choices = {
    LEGACY: 11,
    (*LEGACY, "decam_i"): 6,
    bands_of("decam"): 2,
    bands_of("bass"): 5,
    bands_of("ps1"): 11,
    bands_of("gaia"): 7,
    bands_of("hsc"): 3,
    bands_of("lsst"): 3,
    (*LEGACY, "decam_i", *bands_of("euclid")): 2,
    bands_of("euclid"): 1,
    bands_of("sdss", "ps1", "gaia"): 3,
    bands_of("sdss", "decam", "lsst"): 1,
    bands_of("ps1", "bass", "hsc"): 1,
    (*LEGACY, *bands_of("gaia")): 2,
}
NEAR_INFRARED: Choices = {(): 84, bands_of("ukidss"): 9, bands_of("vista"): 5, bands_of("twomass"): 2}
ULTRAVIOLET: Choices = {(): 88, bands_of("galex"): 9, ("nuv",): 3}


def coordinates_of(names: Sequence[str], z_offset: float) -> Coordinates:
    softenings = (*SOFTENINGS.tolist(), *[_RADIO_SOFTENING] * (len(names) - len(FILTERS)))
    return Coordinates(tuple(BANDS[name] for name in names), softenings, z_offset)


@dataclass(frozen=True)
class Pool:
    """Each array has a row for each source; the wide ones have a column for each of the model's dimensions.

    `values` are real where `is_real`, and elsewhere simulated from `truth` with a survey's usual noise.
    A row is picked for a batch `eagerness` times as often as its weight says, and counts that much less.
    """

    truth: np.ndarray
    values: np.ndarray
    noise: np.ndarray
    is_limit: np.ndarray
    is_real: np.ndarray
    allowed: np.ndarray  # (n, populations)
    weight: np.ndarray
    eagerness: np.ndarray
    fold: np.ndarray
    table: np.ndarray

    def __len__(self) -> int:
        return len(self.weight)

    def __getitem__(self, rows: np.ndarray) -> Pool:
        return Pool(*(getattr(self, field.name)[rows] for field in fields(self)))

    @classmethod
    def of(
        cls,
        rows: Rows,
        coordinates: Coordinates,
        kind: np.ndarray,
        allowed: np.ndarray,
        rng: np.random.Generator,
        eagerness: np.ndarray | None = None,
    ) -> Pool:
        """`kind` says which templates complete each row. A row that they cannot fit at all is left out."""
        real, filters = coordinates.observe(rows.photometry, rows.z), slice(1, 1 + len(FILTERS))
        is_limit = real.rows.is_limit
        in_filters = Observations(real.values[:, filters], real.noise[:, filters], is_limit[:, filters])
        truth = real.values.astype(np.float32)
        truth[:, filters], chi2 = complete(in_filters, kind, rows.z, rng)
        made = coordinates.observe(
            measured(coordinates.photometry_at(truth).only(FILTERS), rng, rng.choice(_DEPTHS, len(rows))),
            rows.z,
        )
        is_real, is_wild = (
            np.isfinite(real.values),
            chi2 > _WILD_CHI2 * np.where(rows.fold < 0, 1, 1 + 4 * (kind == STAR)),
        )
        made.values[is_wild] = np.nan
        pool = cls(
            truth,
            np.where(is_real, real.values, made.values).astype(np.float32),
            np.where(is_real, real.noise, made.noise).astype(np.float32),
            np.where(is_real, is_limit, made.rows.is_limit),
            is_real,
            allowed,
            rows.weight,
            np.ones(len(rows)) if eagerness is None else eagerness,
            rows.fold,
            rows.table,
        )
        return pool[
            ~(is_wild & (kind == GALAXY))
            & (chi2 < 10 * _WILD_CHI2)
            & (is_real & ~is_limit)[:, filters].any(axis=1)
        ]

    def seen(self, rows: np.ndarray, is_shown: np.ndarray) -> Observations:
        values = np.where(is_shown, self.values[rows], np.nan)
        return Observations(values, self.noise[rows], self.is_limit[rows] & is_shown)


def measured(truth: Photometry, rng: np.random.Generator, depth: np.ndarray | float = 1.0) -> Photometry:
    """As each survey would list the sources: with its noise, its limits, and its gaps."""
    error = np.array(
        [
            typical_error(band, flux * depth) / depth
            for band, flux in zip(truth.bands, truth.flux, strict=True)
        ]
    )
    flux = truth.flux + error * rng.standard_normal(error.shape)
    is_limit = np.isin(truth.bands, _LIMITED)[:, None] & (flux < 2 * error)
    flux = np.where(is_limit, np.maximum(flux, 0) + 2 * error, flux)
    for survey, faintest in _FAINTEST.items():
        own = np.isin(truth.bands, SURVEYS[survey].bands)
        if own.any():
            flux[np.ix_(own, flux[own][0] < 10 ** (0.4 * (22.5 - faintest)))] = np.nan
    return Photometry(
        truth.bands, flux, np.where(is_limit, flux / 2, error + 0 * flux), is_limit, truth.flags
    )


@dataclass(frozen=True)
class Views:
    """The catalogues that training shows the rows in: one entry from each of `choices` makes a set of bands.

    Rows that really have those bands are shown `realism` times as often for each survey. Within each
    stratum the total stays the same, so having a band says nothing of a row's class or brightness.
    """

    choices: Sequence[Choices]
    realism: float
    sparse_share: float = 0.1

    def batches(
        self,
        pool: Pool,
        names: Sequence[str],
        strata: np.ndarray,
        size: int,
        count: int,
        rng: np.random.Generator,
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Rows of the pool, and which of their (size, dims) values to show."""
        views, repeats = np.unique(self._draw(names, rng), axis=0, return_counts=True)
        surveys = np.array(["", *(BANDS[name].survey or "" for name in names)])
        usual, totals = pool.weight * pool.eagerness, np.bincount(strata, pool.weight)
        is_real, is_held = (
            np.ascontiguousarray(pool.is_real.T),
            np.ascontiguousarray(np.isfinite(pool.values).T),
        )
        # The first two IRAC bands are all but W1 and W2.
        for wise, irac in (("w1", "irac1"), ("w2", "irac2")):
            is_real[1 + names.index(wise)] |= is_real[1 + names.index(irac)]
        picks = []
        for view, repeat in zip(views, repeats, strict=True):
            boost = np.ones(len(pool))
            for survey in sorted(set(surveys[view]) - {"", "radio"}):
                own = view & (surveys == survey)
                boost *= is_held[own].any(axis=0) * (1 + (self.realism - 1) * is_real[own].mean(axis=0) ** 2)
            boost *= (totals / (np.bincount(strata, pool.weight * boost) + 1e-300))[strata]
            chances = usual * boost
            picks.append(
                rng.choice(len(pool), -(-size * count * repeat // _VIEWS), p=chances / chances.sum())
            )
        rows, view_of = np.concatenate(picks), np.repeat(np.arange(len(views)), list(map(len, picks)))
        for batch in rng.permutation(len(rows))[: size * count].reshape(count, size):
            is_shown, sparse = views[view_of[batch]], round(self.sparse_share * size)
            is_shown[:sparse, 1:] &= rng.random((sparse, len(names))) > 0.35
            yield rows[batch], is_shown

    def _draw(self, names: Sequence[str], rng: np.random.Generator) -> np.ndarray:
        """(views, dims). Each choice appears as often as its share says, in random company."""
        views = np.zeros((_VIEWS, 1 + len(names)), bool)
        for choices in self.choices:
            masks = np.array([np.isin(["", *names], bands) for bands in choices])
            ends = np.cumsum(list(choices.values())) / sum(choices.values())
            views |= masks[
                rng.permutation(np.searchsorted(ends, (np.arange(_VIEWS) + rng.random()) / _VIEWS))
            ]
        views[:, REDSHIFT] = True
        return views
