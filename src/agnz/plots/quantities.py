"""Magnitudes and colours to draw: which ones suit a catalogue, their labels, and a model's draws of them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
from threadpoolctl import threadpool_limits

from agnz.catalogue import open_catalogue
from agnz.core.arrays import Floats, Ints
from agnz.core.errors import AgnzError, option
from agnz.models import Model, Predictor, load
from agnz.models.simulate import SimulatedSurvey
from agnz.models.trained import TrainedModel
from agnz.photometry import BANDS, SURVEYS, WISE, Band, Photometry, ReadKeywords, quoted_magnitudes, with_twin
from agnz.photometry.bands import can_classify
from agnz.plots.style import literal

type Plane = tuple[str, str]
WISE_PLANE = ("w2-w3", "w1-w2")
_MID_INFRARED = 30_000.0
_POOL = 100_000


def read(
    model: Any, table: Any, row: int | None = None, **reading: Unpack[ReadKeywords]
) -> tuple[Model, Photometry]:
    """The model, and a table's photometry as it reads it. A `Photometry` stands for itself."""
    model = load(model)
    if not isinstance(table, Photometry):
        source = open_catalogue(table)
        planned = Predictor.plan(model, rows := source.read(), **reading)
        planned.check_files(source)
        model, table = planned.model, planned.column_map.extract(rows)
    if row is not None and not 0 <= row < len(table):
        raise AgnzError(f"there is no row {row} among {len(table):,}; rows count from 0")
    return model, table if row is None else table[row : row + 1]


def measured(photometry: Photometry) -> Photometry:
    """The bands that some row has. The Legacy Surveys' northern filters join their southern twins."""
    flux, error, is_limit = photometry.flux.copy(), photometry.error.copy(), photometry.is_limit.copy()
    has_rows = np.isfinite(flux).any(axis=1)
    for twins in SURVEYS["legacy"].north.items():
        if set(twins) <= set(photometry.bands) and has_rows[places := [*map(photometry.index, twins)]].all():
            (south, north), gaps = places, np.isnan(flux[places[0]])
            for values in (flux, error, is_limit):
                values[south, gaps] = values[north, gaps]
            has_rows[north] = False
    merged = replace(photometry, flux=flux, error=error, is_limit=is_limit)
    return merged.only([band for band, is_kept in zip(merged.bands, has_rows, strict=True) if is_kept])


def by_wavelength(model: Model, names: Sequence[str]) -> list[Band]:
    """The bands that make colours, from the blue. Those with no known filter keep their order."""
    bands = filter(can_classify, map(model.request.by_name.__getitem__, names))
    return sorted(bands, key=lambda band: band.wavelength or np.inf)


def well_measured(model: Model, data: Photometry | None) -> list[Band]:
    """The bands that detect at least half as many rows as the best; with no data, the model's usual ones."""
    if data is None:
        return by_wavelength(model, [band.name for band in SimulatedSurvey.plan(model).bands])
    bands = by_wavelength(model, data.bands)
    detections = dict(
        zip(data.bands, ((data.flux > 2 * data.error) & ~data.is_limit).sum(axis=1), strict=True)
    )
    most = max((detections[band.name] for band in bands), default=0)
    return [band for band in bands if detections[band.name] >= most / 2]


def main_survey(bands: list[Band]) -> list[Band]:
    """The bands of the optical or near-infrared survey that has the most; the redder one on a tie."""
    surveys = [band.survey for band in bands if (band.wavelength or 0) < _MID_INFRARED]
    chosen = max(reversed(surveys), key=surveys.count) if surveys else ""
    return [band for band in bands if band.survey == chosen]


def default_plane(model: Model, data: Photometry | None) -> Plane | None:
    """The plane that best parts the classes, of those that the data can fill; None if there is no colour."""
    bands = well_measured(model, data)
    names, optical = [band.name for band in bands], [band.name for band in main_survey(bands)]
    present = names if data is None else data.bands
    if {"w1", "w2", "w3"} <= set(present) and ("lerg" in model.classes or len(optical) < 2):
        return WISE_PLANE
    infrared = next((name for name in names if name in ("w1", "irac1")), None)
    if infrared and len(optical) > 1 and not (len(optical) > 2 and optical[0] in ("u", "lsst_u")):
        red = next((name for name in optical[1:] if _letter(name) == "z"), optical[-1])
        return f"{optical[0]}-{red}", f"{red}-{infrared}"
    if len(names) < 2:
        names = [band.name for band in by_wavelength(model, present)]
    match optical if len(optical) > 2 else names:
        case [blue, middle, red, *_]:
            return f"{blue}-{middle}", f"{middle}-{red}"
        case [blue, red]:
            return f"{blue}-{red}", blue
    return None


def chosen_plane(model: Model, data: Photometry | None, plane: Sequence[str] | None) -> Plane:
    """`plane` with its bands named in full, or else the default."""
    if plane is None:
        if found := default_plane(model, data):
            return found
        raise AgnzError("there are too few bands for a colour")
    if isinstance(plane, str) or len(plane) != 2:
        raise AgnzError(f"give two magnitudes or colours, such as {option('plane', ['g-r', 'r-i'])}")
    present = model.request.names if data is None else data.bands
    across, up = ("-".join(_band_meant(word, present) for word in bands_of(each)) for each in plane)
    return across, up


def _band_meant(word: str, present: Sequence[str]) -> str:
    # Gaia's G is told from g by its case.
    for spelling, wanted in ((str, word), (_letter, word), (str, word.lower()), (_letter, word.upper())):
        if found := [band for band in present if spelling(band) == wanted]:
            break
    if len(found) == 1:
        return found[0]
    problem = f"{word} could be any of {', '.join(found)}" if found else f"there is no band {word}"
    raise AgnzError(f"{problem}; the bands are {', '.join(present)}")


def bands_of(*quantities: str) -> list[str]:
    if wrong := [quantity for quantity in quantities if quantity.count("-") > 1]:
        raise AgnzError(f"{wrong[0]!r} is neither a band, such as w1, nor a colour, such as w1-w2")
    return [band.strip() for quantity in quantities for band in quantity.split("-")]


def values_of(quantity: str, photometry: Photometry) -> Floats:
    """A magnitude such as "w1" or a colour such as "g-r": Vega for WISE, else AB. Limits count as values."""
    first, *second = (quoted_magnitudes(photometry, band) for band in bands_of(quantity))
    return first - second[0] if second else first


def _letter(band: str) -> str:
    """A filter's name within its survey, as astronomers write it."""
    if band not in BANDS or not can_classify(BANDS[band]):
        return band
    letter = band.split("_")[-1]
    return letter if 3000 < (BANDS[band].wavelength or 0) < 1e4 and "gaia" not in band else letter.upper()


def band_label(band: str, present: Sequence[str] = ()) -> str:
    """Its letter, after its survey's name if another of the bands `present` has that letter too."""
    letter = _letter(band).replace("KS", "Ks")
    others = set(present) - set(with_twin(band, present))
    is_shared = band in BANDS and any(_letter(other) == _letter(band) for other in others)
    return literal(f"{SURVEYS[BANDS[band].survey or ''].title} {letter}" if is_shared else letter)


def label_of(quantity: str, present: Sequence[str] = ()) -> str:
    bands, minus = bands_of(quantity), " \N{MINUS SIGN} "
    systems = dict.fromkeys("Vega" if band in WISE else "AB" for band in bands)
    suffix = f" ({minus.join(systems)})" if set(bands) <= BANDS.keys() else ""
    return minus.join(band_label(band, present) for band in bands) + suffix


def brightness_band(model: Model, data: Photometry) -> str:
    """The band in which the model's draws are matched to the data."""
    if not (bands := well_measured(model, data)):
        raise AgnzError("no source has photometry to draw")
    return SimulatedSurvey(tuple(bands)).band_meant(None, model)


@contextmanager
def one_thread() -> Iterator[None]:
    """For work on many small matrices, where the threads of BLAS only wait for one another."""
    with threadpool_limits(1):
        yield


def draw_class(
    model: Model, name: str, band: str, magnitudes: Floats, bands: Sequence[str], rng: np.random.Generator
) -> Photometry:
    """Noise-free sources of one class, with these AB `magnitudes` in `band`."""
    if isinstance(model, TrainedModel):
        drawn = model.draw(len(magnitudes), rng, of_class=name, magnitude=magnitudes, band=band)
        return drawn.photometry.only(bands)
    # The published methods draw whole populations, so those nearest in magnitude stand in.
    pool = draw_freely(model, name, _POOL, rng)[0]
    order: Ints = np.argsort(own := pool.magnitude(band)[0])[: np.count_nonzero(np.isfinite(own))]
    nearest = np.searchsorted(own[order], magnitudes) + rng.integers(-50, 50, len(magnitudes))
    return pool[order[nearest.clip(0, len(order) - 1)]].only(bands)


def draw_freely(model: Model, name: str, count: int, rng: np.random.Generator) -> tuple[Photometry, Floats]:
    """Up to `count` noise-free sources of one class, of any magnitude, and their redshifts."""
    try:
        drawn = model.draw(count, rng, of_class=name)
    except AgnzError:
        drawn = model.draw(count, rng)
    rows = drawn.class_index == model.classes.index(name)
    return drawn.photometry[rows], drawn.z[rows]
