"""Letting a model judge how a catalogue is read, by the likelihood of its rows under rival readings.

Under the wrong magnitude system or flux unit, sources have colours that nothing in the sky has.
"""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Protocol, runtime_checkable

import numpy as np
import pyarrow as pa

from agnz.catalogue import Source
from agnz.core.arrays import Bools, Floats
from agnz.core.errors import AgnzError
from agnz.core.flags import Quality
from agnz.models.coordinates import Coordinates
from agnz.photometry import BANDS, WISE, ColumnMap, Photometry, Rival
from agnz.photometry.bands import can_classify
from agnz.photometry.units import magnitude_of_flux

_MOST_ROWS = 256
_LEAST_SIGNAL_TO_NOISE = 3.0
_HIGHEST_REDSHIFT = 8.0
# In ln L, for the median row. A sample's rows share the model's errors, so their evidence cannot be summed:
# the margin asked of one row only shrinks, with the root of their number, to that asked of a million.
_ONE_ROW_MARGIN, _TO_OVERTURN, _TO_SETTLE = 5.0, 2.0, 3.0
# Blends and bad photometry fit no reading. Their density is about this, and this much less for each band.
_LOG_OUTLIER, _LOG_OUTLIER_PER_BAND = -8.0, -2.0
# The errors are data too: no stack of WISE's images has much under a tenth of AllWISE's noise.
_LOG_TOO_DEEP, _NOISE_SHARES = -4.0, (0.06, 0.15)
_ROUGHEST_ERROR = 0.2
# A sample may lie anywhere from 13 mag to 2.5 mag past its survey's usual depth, or else to 29 mag.
_BRIGHTEST_USUAL, _FAINTEST_PER_NOISE, _FAINTEST_USUAL = 10**3.8, 0.5, 10**-2.6


@runtime_checkable
class Judge(Protocol):
    """A model that knows how likely any photometry is."""

    @property
    def coordinates(self) -> Coordinates: ...

    def log_density(self, photometry: Photometry) -> Floats:
        """(n,) ln of the density of each row in `coordinates`."""


def judged_reading(
    judge: Judge | None, column_map: ColumnMap, sample: pa.Table, photometry: Photometry | None = None
) -> ColumnMap:
    """The reading to use. One that nothing in the file speaks for is settled here, or the user is asked.

    `photometry` is the sample's, if the caller has already extracted it.
    """
    verdicts = _verdicts(judge, column_map, sample, photometry)
    for rival, gaps in verdicts:
        is_unanimous = not _wins_in_part(-gaps)
        if rival.must_settle and _wins(gaps, _TO_SETTLE) and is_unanimous:
            return judged_reading(judge, rival.column_map, sample)
        _stop_if_it_wins(rival, gaps)
    for rival, gaps in verdicts:
        if judge and rival.must_settle and _median(gaps) > -_margin_to_keep(judge, rival, len(gaps)):
            columns = ", ".join(str(reading.value) for reading in rival.changes)
            raise AgnzError(
                f"neither the names nor the values of {columns} tell how to read them; "
                f"add {rival.insist} or {rival.adopt}"
            )
    doubts = [
        rival.doubt
        for rival, gaps in verdicts
        if rival.is_common and not rival.must_settle and _median(gaps) > -1 - len(gaps) ** -0.5
    ]
    return replace(column_map, notes=(*column_map.notes, *doubts)) if doubts else column_map


def check_reading(judge: Judge | None, column_map: ColumnMap, sample: pa.Table) -> None:
    """Stop if these rows clearly contradict a reading that is already settled."""
    for rival, gaps in _verdicts(judge, column_map, sample):
        _stop_if_it_wins(rival, gaps)


def check_files(judge: Judge | None, column_map: ColumnMap, source: Source) -> None:
    """Judge each file alone, since one in another convention would be outvoted in the sample of them all."""
    for path, sample in source.file_samples(column_map.columns) if len(source.paths) > 1 else ():
        try:
            check_reading(judge, column_map, sample)
        except AgnzError as error:
            raise AgnzError(
                f"{path} cannot be read as the other files are; run it separately. {error}"
            ) from None


def _stop_if_it_wins(rival: Rival, gaps: Floats) -> None:
    if _wins_in_part(gaps) and _wins_in_part(-gaps):
        raise AgnzError(
            f"in {np.mean(gaps > _ONE_ROW_MARGIN):.0%} of the rows, {rival.claim}; in others they do not. "
            f"Put all rows on one system, or add {rival.insist} if they are already"
        )
    if _wins(gaps, _TO_OVERTURN) or _wins_in_part(gaps):
        raise AgnzError(
            f"{rival.claim}: {np.mean(gaps > 0):.0%} of the rows tried fit the model better that way. "
            f"Add {rival.adopt}, or {rival.insist} if the present reading is right"
        )


def _margin_to_keep(judge: Judge, rival: Rival, n_rows: int) -> float:
    """By how much the customary reading must win, where no name speaks for it.

    In AB, bright quasars' W1 and W2 pass for the Vega ones of faint galaxies, and win by up to 2. With W3, or
    among radio sources, which are seldom so faint, no real sample has won on the wrong system.
    """
    if "w3" in rival.gains:
        return 1.0
    return 1.0 + n_rows**-0.5 if "w1" in rival.gains and "radio" in judge.coordinates.names else _TO_SETTLE


def _wins(gaps: Floats, margin: float) -> bool:
    return _median(gaps) > margin + (_ONE_ROW_MARGIN - margin) / len(gaps) ** 0.5


def _wins_in_part(gaps: Floats) -> bool:
    """Whether too many rows to be chance would each win alone, as when two catalogues have been stacked."""
    return bool(np.count_nonzero(gaps > _ONE_ROW_MARGIN) > 2 + len(gaps) / 10)


def _median(gaps: Floats) -> float:
    return statistics.median(gaps.tolist())  # far quicker than NumPy's on a few rows


def _verdicts(
    judge: Judge | None, column_map: ColumnMap, sample: pa.Table, photometry: Photometry | None = None
) -> list[tuple[Rival, Floats]]:
    """The rivals that some row can speak to, the strongest first, each with its `evidence`."""
    rivals = column_map.rivals()
    if judge is None or not rivals or not len(sample):
        return []
    photometry = column_map.extract(sample) if photometry is None else photometry
    found = evidence(judge, photometry, [rival.gains for rival in rivals])
    verdicts = [(rival, gaps) for rival, gaps in zip(rivals, found, strict=True) if len(gaps)]
    return sorted(verdicts, key=lambda verdict: -_median(verdict[1]))


@np.errstate(all="ignore")  # Wild values overflow, and end at the outliers' density.
def evidence(judge: Judge, photometry: Photometry, rivals: Sequence[Mapping[str, float]]) -> list[Floats]:
    """For each rival, the ln of its likelihood over the present reading's, in the rows that can tell.

    A rival gives the factor by which it changes each band's flux; NaN if it takes a band for a redshift.
    """
    known = dict(zip(judge.coordinates.names, judge.coordinates.softenings, strict=True))
    photometry = photometry.only([band for band in photometry.bands if band in known])
    softenings = np.array([known[band] for band in photometry.bands])[:, None]
    usual_noise = np.array([BANDS[band].noise if band in WISE else 0.0 for band in photometry.bands])[:, None]
    # An assumed error follows from the reading, so it cannot show that a value is too faint to count.
    is_assumed = (photometry.flags & int(Quality.ASSUMED_ERRORS) > 0) & (photometry.flux > 0)
    capped = np.minimum(photometry.error, _ROUGHEST_ERROR * photometry.flux)
    errors_in_use = np.where(is_assumed & ~photometry.is_limit, capped, photometry.error)
    is_detected = (photometry.flux > _LEAST_SIGNAL_TO_NOISE * errors_in_use) & ~photometry.is_limit

    # Each rival adds two batches of the same rows: as they are read now, and as it reads them.
    fluxes, errors, limits, corrections, floors, ceilings = [], [], [], [], [], []
    for rival in rivals:
        gains = np.array([rival.get(band, 1.0) for band in photometry.bands])[:, None]
        is_changed = gains != 1
        rows = np.flatnonzero((is_changed & is_detected).any(axis=0))[:_MOST_ROWS]
        is_mute = _only_shifts_brightness(judge, photometry[rows], is_detected[:, rows], gains)
        ceilings.append(np.where(is_mute, 0.0, np.inf))
        # A faint value could be a limit in one reading and a density in the other, which do not compare.
        gate = np.where(is_changed & ~is_detected[:, rows], np.nan, 1.0)
        flux, error = photometry.flux[:, rows] * gate, errors_in_use[:, rows] * gate
        for gain in (1.0, gains):
            fluxes.append(flux * gain)
            errors.append(error * gain)
            # From a density in asinh magnitudes to one in plain magnitudes, which a gain only shifts.
            slopes = np.where(is_changed, fluxes[-1] / np.hypot(fluxes[-1], 2 * softenings), 1.0)
            corrections.append(np.log(np.fmin(slopes, 1.0)).sum(axis=0))
        if (dropped := np.isnan(gains[:, 0])).any():
            # The dimension that this rival drops still has to be explained: as a redshift.
            typed = magnitude_of_flux(flux[dropped][0])
            corrections[-1] += np.where(typed < _HIGHEST_REDSHIFT, -np.log(_HIGHEST_REDSHIFT), -np.inf)
        limits += [photometry.is_limit[:, rows] & ~is_changed] * 2
        floors += [_LOG_OUTLIER + _LOG_OUTLIER_PER_BAND * np.isfinite(flux).sum(axis=0)] * 2

    flux, error, is_limit = (np.concatenate(parts, axis=1) for parts in (fluxes, errors, limits))
    both = Photometry(photometry.bands, flux, error, is_limit, np.zeros(flux.shape[1], np.int32))
    densities = np.fmax(judge.log_density(both) + np.concatenate(corrections), -np.inf)
    totals = np.logaddexp(densities, np.concatenate(floors))
    least_noise = np.fmin.reduce(error / usual_noise, axis=0, initial=np.inf)
    totals += np.interp(least_noise, _NOISE_SHARES, (_LOG_TOO_DEEP, 0.0))
    each = np.split(totals, np.cumsum([len(part) for part in corrections])[:-1])
    gaps = [rival - present for present, rival in zip(each[::2], each[1::2], strict=True)]
    return list(map(np.minimum, gaps, ceilings, strict=True))


def _only_shifts_brightness(judge: Judge, photometry: Photometry, is_detected: Bools, gains: Floats) -> Bools:
    """The rows that another unit would leave with the same colours, and whose brightness is possible now.

    How a sample was chosen sets its brightness, so a deep field is no evidence against its unit.
    """
    if not (abs(abs(np.log10(gains)) - 3) < 1e-4).any():
        return np.zeros(len(photometry), bool)
    bands = [judge.coordinates.bands[judge.coordinates.names.index(name)] for name in photometry.bands]
    is_light = is_detected & np.array([[can_classify(band)] for band in bands])
    faintest = np.array([[_FAINTEST_PER_NOISE * band.noise or _FAINTEST_USUAL] for band in bands])
    is_usual = is_light & (photometry.flux > faintest) & (photometry.flux < _BRIGHTEST_USUAL)
    keeps_colours = ~(is_light & (gains == 1)).any(axis=0)
    return np.asarray(keeps_colours & (2 * is_usual.sum(axis=0) > is_light.sum(axis=0)))
