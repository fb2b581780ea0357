"""Noisy catalogues drawn from a model, as a survey of a given depth would see them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from agnz.catalogue import as_arrow, sample_rows, to_astropy
from agnz.core.arrays import Floats, Ints
from agnz.core.columns import make_table
from agnz.core.errors import AgnzError, option
from agnz.core.files import PathLike
from agnz.models.base import Draws, Model
from agnz.models.draws import draw_given
from agnz.models.populations import drawn_context
from agnz.models.registry import load
from agnz.models.trained import TrainedModel
from agnz.photometry import (
    SDSS,
    SURVEYS,
    WISE,
    Band,
    Photometry,
    ReadKeywords,
    ReadOptions,
    Survey,
    ab_magnitude,
    by_letter,
    resolve,
    to_table,
    typical_error,
    usual_band,
)
from agnz.photometry.units import flux_of_magnitude

if TYPE_CHECKING:
    from astropy.table import Table

MAX_ROWS = 10**10
_ROWS_AT_ONCE = 65_536
_DEPTH_SIGMAS = 5.0
# No one catalogue has all the bands of a model with more than this many, so it is drawn in the usual ones.
_MANY_BANDS = 40
_RADIO_SOURCE_BANDS = (*WISE, "radio", *SDSS)
_OPTICAL_SOURCE_BANDS = (*SDSS, *SURVEYS["galex"].bands, *SURVEYS["ukidss"].bands, "w1", "w2")
_LEGACY_BANDS = ("decam_g", "decam_r", "decam_z", "w1", "w2")
# A simulated source takes after one of this many real ones that are next to it in brightness.
_NEIGHBOURS = 20


def observed(
    truth: Photometry, bands: Sequence[Band], rng: np.random.Generator, noise: float = 1.0
) -> Photometry:
    """`truth` in `bands`, with `noise` times each survey's typical errors."""
    truth = truth.only([band.name for band in bands])
    errors = [typical_error(band, flux) for band, flux in zip(bands, truth.flux, strict=True)]
    return _with_noise(truth, noise * np.array(errors), rng)


def _with_noise(truth: Photometry, error: Floats, rng: np.random.Generator) -> Photometry:
    """As in AllWISE, a W3 or W4 flux under twice its error becomes a limit. Other bands keep any flux."""
    flux = truth.flux + error * rng.standard_normal(error.shape)
    is_limit = np.isin(truth.bands, WISE[2:])[:, None] & (flux < 2 * error) & (error > 0)
    flux = np.where(is_limit, np.maximum(flux, 0) + 2 * error, flux)
    return replace(truth, flux=flux, error=np.where(is_limit, flux / 2, error), is_limit=is_limit)


def _neighbours(real: Floats, simulated: Floats, rng: np.random.Generator) -> Ints:
    """For each simulated flux, the index of one of the nearest real ones that are not NaN."""
    order = np.argsort(real)[: np.count_nonzero(np.isfinite(real))]
    count = min(_NEIGHBOURS, len(order))
    first = np.clip(np.searchsorted(real[order], simulated) - count // 2, 0, len(order) - count)
    return np.asarray(order[first + rng.integers(count, size=len(simulated))])


@dataclass(frozen=True)
class SimulatedSurvey:
    """The bands that are observed, and their errors: typical ones, or those of the real rows `like`."""

    bands: tuple[Band, ...]
    noise: float = 1.0
    like: Photometry | None = None

    @classmethod
    def plan(
        cls,
        model: Model,
        *,
        bands: str | Sequence[str] | None = None,
        surveys: str | Sequence[str] | None = None,
        depth: Mapping[str, float] | None = None,
        like: Any = None,
        noise: float = 1.0,
        **reading: Unpack[ReadKeywords],
    ) -> SimulatedSurvey:
        """The parameters are those of `simulate`."""
        if not (isinstance(noise, int | float | np.number) and 0 < noise < np.inf):
            raise AgnzError(f"{option('noise')} must be a positive number, not {noise!r}")
        known = {band.name: band for band in model.request.bands}
        words = [word for given in (surveys, bands) for word in _words(given)]
        names = list(dict.fromkeys(name for word in words for name in _bands_meant(word, model)))
        if like is not None:
            if depth:
                raise AgnzError(f"give {option('depth')} or {option('like')}, not both")
            sample = sample_rows(as_arrow(like))
            real = resolve(sample, model.request, ReadOptions(**reading)).extract(sample)
            measured = [name for name, counts in zip(real.bands, real.counts(), strict=True) if counts[0]]
            if not measured or (lacking := [name for name in names if name not in measured]):
                what = lacking[0] if measured else "any band"
                raise AgnzError(f"the catalogue of {option('like')} has no measurement in {what}")
            return cls(tuple(known[name] for name in names or measured), noise, real.only(names or measured))
        if reading:
            raise AgnzError(
                f"{option(min(reading))} is no option here, except to read the catalogue of {option('like')}"
            )
        chosen = {name: known[name] for name in names or _usual_bands(model)}
        for word, limit in (depth or {}).items():
            if not (
                meant := [name for name in _bands_meant(by_letter(word, chosen), model) if name in chosen]
            ):
                raise AgnzError(f"{word} has a depth but is not simulated; add it to {option('bands')}")
            for name in meant:
                if np.size(magnitude := checked_magnitudes(limit, name, "depth")) != 1:
                    raise AgnzError(f"{option('depth')} takes one number for {word}, not {limit!r}")
                faintest = float(flux_of_magnitude(magnitude)[0].item())
                chosen[name] = replace(chosen[name], noise=faintest / _DEPTH_SIGMAS, assumed_error=None)
        return cls(tuple(chosen.values()), noise)

    def band_meant(self, word: str | None, model: Model) -> str:
        """The band that a magnitude is in. If none is named, W1 for radio sources, else a red optical one."""
        if word:
            if len(found := _bands_meant(by_letter(word, [band.name for band in self.bands]), model)) > 1:
                raise AgnzError(f"{option('band')} takes one band; {word} has {', '.join(found)}")
            return found[0]
        names = [band.name for band in self.bands if band.name != "radio" and not band.is_feature]
        return usual_band(names, is_radio_sample="lerg" in model.classes) or self.bands[0].name

    def observe(self, model: Model, draws: Draws, rng: np.random.Generator) -> Photometry:
        if self.like is None:
            return observed(draws.photometry, self.bands, rng, self.noise)
        real, truth = self.like, draws.photometry.only(self.like.bands)
        detected, errors = np.where(real.is_limit, np.nan, real.flux), np.empty_like(truth.flux)
        for index, band in enumerate(self.bands):
            twins = _neighbours(detected[index], truth.flux[index], rng)
            own, twin = (typical_error(band, flux) for flux in (truth.flux[index], real.flux[index, twins]))
            errors[index] = real.error[index, twins] * np.divide(
                own, twin, out=np.ones_like(own), where=twin > 0
            )
        # A source lacks the bands that a real one of its brightness lacks.
        is_usual = np.equal(real.bands, self.band_meant(None, model))
        fullest = (np.isfinite(detected).sum(axis=1) * np.where(is_usual, 1.1, 1.0)).argmax()
        alike = real[_neighbours(detected[fullest], truth.flux[fullest], rng)]
        errors[np.isnan(alike.flux)] = np.nan
        # Where it lies sets the number of stars that it must be told from.
        context = {key: alike.context[key] for key in ("galactic_l", "galactic_b") if key in alike.context}
        if isinstance(model, TrainedModel):
            context |= _shapes_and_motions(model, replace(draws, photometry=truth), alike.context, rng)
        return _with_noise(replace(truth, context=context), self.noise * errors, rng)


def _shapes_and_motions(
    model: TrainedModel, draws: Draws, like: Mapping[str, Floats], rng: np.random.Generator
) -> dict[str, Floats]:
    """Each source gets those of a population that is likely for its class, redshift and photometry."""
    dims, rows = model.observe(draws.photometry, draws.z)
    own_class = np.where(draws.class_index[:, None] == np.arange(len(model.classes)), 0.0, -np.inf)
    every = list(range(len(dims)))
    _, components = draw_given(model.mixture.marginal(dims), every, rows.values, own_class, model.labels, rng)
    nearest = [dims.index(dim) for dim in model.coordinates.by_nearness_to_i if dim in dims]
    magnitude = rows.values[:, nearest[0]] if nearest else np.full(len(rows), np.nan)
    return drawn_context(model.populations, model.population[components], like, magnitude, rng)


def _words(given: str | Sequence[str] | None) -> list[str]:
    return [word for word in (given.split(",") if isinstance(given, str) else given or ()) if word.strip()]


def _bands_meant(word: str, model: Model) -> list[str]:
    """The model's band of this name, or else its bands of this survey."""
    word, bands = word.strip().lower(), model.request.bands
    if word == "legacy" and set(_LEGACY_BANDS) <= set(model.request.names):
        return list(_LEGACY_BANDS)
    found = [band.name for band in bands if band.name.lower() == word] or [
        band.name for band in bands if band.survey and word in _names_of(SURVEYS[band.survey])
    ]
    if not found:
        surveys = ", ".join(dict.fromkeys(band.survey for band in bands if band.survey))
        raise AgnzError(
            f"the model {model.name} has no band {word}; it has {', '.join(model.request.names)}"
            + (f", of the surveys {surveys}" if surveys else "")
        )
    return found


def _names_of(survey: Survey) -> list[str]:
    return [survey.name, survey.title.lower(), *survey.aliases.split()]


def _usual_bands(model: Model) -> Sequence[str]:
    names = model.request.names
    usual = _RADIO_SOURCE_BANDS if "lerg" in model.classes else _OPTICAL_SOURCE_BANDS
    return usual if len(names) > _MANY_BANDS and set(usual) <= set(names) else names


def checked_magnitudes(brightness: ArrayLike, band: str, keyword: str) -> Floats:
    """As `ab_magnitude`, for what a user gave."""
    try:
        magnitudes = ab_magnitude(brightness, band)
    except TypeError, ValueError:
        magnitudes = np.array(np.nan)
    if not np.all((magnitudes > -5) & (magnitudes < 40)):
        kind = "positive fluxes in mJy" if band == "radio" else "magnitudes from 0 to 35"
        raise AgnzError(f"{option(keyword)} takes {kind}, not {brightness!r}")
    return magnitudes


def _for_rows(given: Any, keyword: str, rows: int, chunk: slice, rng: np.random.Generator) -> Floats:
    """Values for a chunk of the rows, from one number, a range as two, or an array with one for each row."""
    count, values = chunk.stop - chunk.start, np.asarray(given)
    if values.dtype.kind in "iuf" and np.isfinite(values).all():
        if values.size == 1:
            return np.full(count, values.item(), np.float64)
        if values.shape == (2,) and isinstance(given, list | tuple):
            return rng.uniform(values.min(), values.max(), count)
        if values.shape == (rows,):
            return values[chunk].astype(np.float64)
    raise AgnzError(f"{option(keyword)} takes one number, two that bound a range, or one for each row")


def random_numbers(seed: int) -> np.random.Generator:
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise AgnzError(f"{option('seed')} must be a whole number from 0 up, not {seed!r}")
    return np.random.default_rng(seed)


def simulated_chunks(
    model: Model,
    rows: int,
    *,
    seed: int = 0,
    class_fractions: Mapping[str, float] | str | None = None,
    of_class: str | None = None,
    z: ArrayLike | None = None,
    magnitude: ArrayLike | None = None,
    band: str | None = None,
    flux: ArrayLike | None = None,
    **observing: Any,
) -> Iterator[pa.Table]:
    """The catalogue of `simulate`, in pieces; at least one. `observing` is for `SimulatedSurvey.plan`."""
    if not (isinstance(rows, int | np.integer) and 0 <= rows <= MAX_ROWS):
        raise AgnzError(f"the number of rows must be a whole number from 0 to {MAX_ROWS:,}, not {rows!r}")
    if flux is not None and magnitude is not None:
        raise AgnzError(f"give {option('magnitude')} or {option('flux')}, not both")
    if band is not None and magnitude is None:
        raise AgnzError(
            f"{option('band')} names the band of {option('magnitude')}; for columns, use {option('bands')}"
        )
    survey, rng = SimulatedSurvey.plan(model, **observing), random_numbers(seed)
    keyword, brightness = ("magnitude", magnitude) if flux is None else ("flux", flux)
    if z is not None or brightness is not None:
        # Values that the caller drew with this same seed would otherwise decide each source's class.
        (rng,) = rng.spawn(1)
    if brightness is not None:
        band = survey.band_meant("radio" if flux is not None else band, model)
        if band == "radio" and flux is None:
            raise AgnzError(f"a radio brightness is given in mJy, with {option('flux')}")
    if isinstance(class_fractions, str) and class_fractions.lower() == "equal":
        class_fractions = dict.fromkeys(model.classes, 1.0)
    labels = np.array([name.upper() for name in model.classes])
    for start in range(0, max(rows, 1), _ROWS_AT_ONCE):
        chunk = slice(start, min(start + _ROWS_AT_ONCE, rows))
        redshifts = None if z is None else _for_rows(z, "z", rows, chunk, rng)
        magnitudes = None
        if brightness is not None and band:
            # A range of flux is filled evenly in its logarithm.
            given = checked_magnitudes(brightness, band, keyword)
            magnitudes = _for_rows(
                given if isinstance(brightness, np.ndarray) else given.tolist(), keyword, rows, chunk, rng
            )
        with threadpool_limits(1, "blas"):  # On such small matrices its threads only wait for one another.
            draws = model.draw(
                chunk.stop - start,
                rng,
                class_fractions=class_fractions,
                of_class=of_class and of_class.strip().lower(),
                z=redshifts,
                magnitude=magnitudes,
                band=band,
            )
        truth = make_table(
            {
                "simulated_id": (np.arange(start, chunk.stop), None, f"A source simulated from {model.name}"),
                "z_spec": (np.ma.masked_invalid(draws.z), None, "The true redshift of the simulated source"),
                "spec_class": (labels[draws.class_index], None, "Its true class"),
            }
        )
        seen = to_table(survey.observe(model, draws, rng), survey.bands)
        yield pa.Table.from_arrays(
            truth.columns + seen.columns, schema=pa.schema([*truth.schema, *seen.schema])
        )


def simulate(
    model: Model | PathLike,
    rows: int,
    *,
    seed: int = 0,
    class_fractions: Mapping[str, float] | str | None = None,
    of_class: str | None = None,
    z: ArrayLike | None = None,
    magnitude: ArrayLike | None = None,
    band: str | None = None,
    flux: ArrayLike | None = None,
    bands: str | Sequence[str] | None = None,
    surveys: str | Sequence[str] | None = None,
    depth: Mapping[str, float] | None = None,
    like: Any = None,
    noise: float = 1.0,
    **reading: Unpack[ReadKeywords],
) -> Table:
    """Draw a noisy catalogue from a model, with each source's true `z_spec` and `spec_class`.

    Parameters
    ----------
    model : Model, str or path
        A model, its name or its file.
    rows : int
        How many sources.
    seed : int
        The same seed gives the same rows.
    class_fractions : dict or "equal", optional
        The mix of classes, in place of the model's.
    of_class : str, optional
        Draw this class alone.
    z, magnitude : float, pair or array, optional
        The true value for every source, a range to fill evenly, or a NumPy array with one for each row.
        Magnitudes are Vega in WISE, and otherwise AB.
    band : str, optional
        The band of `magnitude`. The default is W1 for radio sources, and otherwise i.
    flux : float, pair or array, optional
        As `magnitude`, for the 1.4 GHz flux in mJy. A range is filled evenly in its logarithm.
    bands, surveys : list of str, optional
        What to write, such as `["w1", "w2"]` or `["lsst", "wise"]`. The default is WISE, the radio and SDSS
        for `radio`; SDSS, GALEX, UKIDSS, W1 and W2 for `quasar` and `general`; and all of a smaller model's.
    depth : dict, optional
        The 5-sigma limit of a band or of a whole survey, such as `{"i": 23.5}`; in mJy for the radio.
    like : table or path, optional
        A real catalogue. Each source gets the errors, missing bands and Galactic position of its rows of like
        brightness, and a shape and astrometry where those have them.
    noise : float
        A factor on every error.
    **reading
        How to read `like`: see `agnz.photometry.ReadOptions`.

    Returns
    -------
    astropy.table.Table
        It reads back with no option. A star's redshift is masked, as is a missing band.

    Examples
    --------
    >>> distant = agnz.simulate("quasar", 100, of_class="qso", z=(5, 6), magnitude=20, band="z")
    """
    source = {"of_class": of_class, "z": z, "magnitude": magnitude, "band": band, "flux": flux}
    survey = {"bands": bands, "surveys": surveys, "depth": depth, "like": like, "noise": noise}
    options: dict[str, Any] = {
        "seed": seed,
        "class_fractions": class_fractions,
        **source,
        **survey,
        **reading,
    }
    table = to_astropy(pa.concat_tables(simulated_chunks(load(model), rows, **options)))
    table.meta["simulated"] = True
    return table
