"""One source: its p(z), and its photometry against what each class predicts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtr, ndtri

from agnz.core.arrays import Floats
from agnz.core.errors import AgnzError
from agnz.core.files import PathLike
from agnz.mixture import condition
from agnz.models import Model, Prediction
from agnz.models.coordinates import variances
from agnz.models.prediction import INTERVALS
from agnz.models.trained import TrainedModel
from agnz.photometry import SURVEYS, Photometry, ReadKeywords
from agnz.photometry.units import flux_of_magnitude, magnitude_of_flux
from agnz.plots import quantities
from agnz.plots.style import GREY, INK, class_label, colour, legend, literal, prepare
from agnz.redshift import MixturePDF, RedshiftPDF

_MOST_SIGMAS = 6.0


def _one_row(pdf: Prediction | RedshiftPDF, row: int) -> RedshiftPDF:
    batch = pdf if isinstance(pdf, RedshiftPDF) else pdf.pdf
    if batch is None:
        raise AgnzError("this prediction has no p(z) to draw")
    if not -len(batch) <= row < len(batch):
        raise AgnzError(f"there is no row {row} among {len(batch):,}; rows count from 0")
    return batch[row]


def _grid(pdfs: Sequence[RedshiftPDF], z_true: float | None) -> Floats:
    """Redshifts that reach past nearly all of the probability, and are closest where it is densest."""
    reach = [pdf.quantile(np.linspace(0.0005, 0.997, 200))[0] for pdf in pdfs]
    highest = max(np.max(reach), z_true if z_true is not None and np.isfinite(z_true) else 0)
    return np.union1d(np.linspace(0, 1.15 * highest, 500), np.ravel(reach))


def _finish(ax: Axes, z: Floats, z_true: float | None) -> Axes:
    if z_true is not None and np.isfinite(z_true):
        ax.axvline(
            z_true, color=INK, linestyle="--", linewidth=1, label=f"$z_\\mathrm{{spec}}$ = {z_true:.3f}"
        )
    ax.set_xlim(0, z[-1])
    ax.set_ylim(bottom=0)
    legend(ax)
    return ax


def _no_answer(ax: Axes, what: str = "p(z)") -> Axes:
    ax.text(0.5, 0.5, f"No {what} for this source", transform=ax.transAxes, ha="center", color=GREY)
    return ax


def pz(
    pdf: Prediction | RedshiftPDF, row: int = 0, *, z_true: float | None = None, ax: Axes | None = None
) -> Axes:
    """Draw one row's photometric p(z), with each class's part and the central 68% and 95%.

    Parameters
    ----------
    pdf : Prediction or RedshiftPDF
        The classes' shares are of p(z), so they leave out those with no redshift. A p(z) file has none.
    row : int
        Counted from 0. A row with no answer is drawn as a note that says so.
    z_true : float, optional
        A known redshift to mark.
    ax : matplotlib.axes.Axes, optional
    """
    one = _one_row(pdf, row)
    ax = prepare(ax, "Redshift", "$p(z)$")
    if not one.is_valid[0]:
        return _no_answer(ax)
    z = _grid([one], z_true)
    for name in ("68", "95"):
        lower, upper = one.quantile([0.5 - INTERVALS[name] / 2, 0.5 + INTERVALS[name] / 2])[0]
        inside = np.linspace(lower, upper, 400)
        shade = "#c4c4c4" if name == "68" else "#e8e8e8"
        label = f"{name}%: {lower:.2f} to {upper:.2f}"
        ax.fill_between(
            inside, one.density(inside)[0], color=shade, linewidth=0, label=label, zorder=-int(name)
        )
    ax.plot(z, one.density(z)[0], color=INK, linewidth=1.8, label=f"Median {one.quantile(0.5)[0]:.2f}")
    if isinstance(one, MixturePDF):
        shares = {name: one.class_share(name)[0] for name in one.class_names}
        for position, (name, share) in enumerate(shares.items()):
            if 0.005 <= share < 0.995:
                part, label = share * one.for_class(name).density(z)[0], f"{class_label(name)} {share:.0%}"
                ax.plot(z, part, color=colour(position, name), linewidth=1.2, label=label)
    return _finish(ax, z, z_true)


def _growing_sets(model: Model, present: list[str]) -> dict[str, list[str]]:
    """One survey, then each other added in turn; band by band where the surveys are not known."""
    bands = [model.request.by_name[name] for name in present]
    optical = quantities.main_survey(quantities.by_wavelength(model, present))
    first = "wise" if "lerg" in model.classes or not optical else optical[0].survey
    steps: dict[str, list[str]] = {}
    for band in sorted(bands, key=lambda band: band.survey != first):
        steps.setdefault(SURVEYS[band.survey].title if band.survey else band.name, []).append(band.name)
    sets: dict[str, list[str]] = {}
    for name, added in steps.items():
        sets[f"+ {name}" if sets else name] = [*next(reversed(sets.values()), []), *added]
    return sets


def pz_by_bands(
    model: Model | PathLike,
    table: Any,
    row: int = 0,
    *,
    band_sets: Mapping[str, Sequence[str]] | None = None,
    z_true: float | None = None,
    ax: Axes | None = None,
    **reading: Unpack[ReadKeywords],
) -> Axes:
    """Draw one row's p(z) from several sets of bands.

    Parameters
    ----------
    model, table, row, ax, **reading
        As for `photometry`.
    band_sets : dict, optional
        Lists of bands, by label. By default one survey, then each other added in turn.
    z_true : float, optional
        A known redshift to mark.
    """
    model, source = quantities.read(model, table, row, **reading)
    if model.z_range is None:
        raise AgnzError(f"the model {model.name} has no p(z) to draw")
    present = [band for band, flux in zip(source.bands, source.flux[:, 0], strict=True) if np.isfinite(flux)]
    curves = {}
    for name, bands in (band_sets or _growing_sets(model, present)).items():
        kept = [source.bands[source.index(band)] for band in bands]
        pdf = model.infer(source.only(kept).only(source.bands)).pdf
        if pdf is not None and pdf.is_valid[0]:
            curves[name] = pdf
    ax = prepare(ax, "Redshift", "$p(z)$")
    if not curves:
        return _no_answer(ax)
    z = _grid(list(curves.values()), z_true)
    for position, (name, pdf) in enumerate(curves.items()):
        ax.plot(z, pdf.density(z)[0], color=colour(position), label=literal(name))
    return _finish(ax, z, z_true)


def predicted_band(model: TrainedModel, source: Photometry, band: str) -> tuple[Floats, Floats]:
    """What each class expects of one band of one source, from its other bands.

    Returns the (classes, 3) 16th, 50th and 84th percentiles of the true flux, and the (classes,) normal
    deviates by which the measurement is brighter than that, its own noise included.
    """
    (dims, rows), dim = model.observe(source), model.coordinates.dim(band)
    place, mixture = dims.index(dim), model.mixture.marginal(dims).reweighted(model.log_factors(source)[0])
    others = replace(rows, values=np.where(np.equal(dims, dim), np.nan, rows.values))
    magnitudes, fainter = [], []
    for label in range(len(model.classes)):
        found = condition(mixture[model.labels == label].normalised(), others, targets=[place])
        weights, means, spreads = found.weights[0], found.mean[0, 0], np.sqrt(found.variance[0, 0])
        grid = np.unique(means + spreads * np.linspace(-2, 2, 9)[:, None])
        below = ndtr((grid[:, None] - means) / spreads) @ weights
        magnitudes.append(np.interp(ndtr([1, 0, -1]), below, grid))
        noisy = np.sqrt(spreads**2 + variances(rows)[0, place])
        fainter.append(ndtr((means - rows.values[0, place]) / noisy) @ weights)
    flux = flux_of_magnitude(np.array(magnitudes), model.coordinates.softenings[dim - 1])[0]
    return flux, ndtri(np.clip(fainter, *ndtr([-_MOST_SIGMAS, _MOST_SIGMAS])))


def photometry(
    model: Model | PathLike,
    table: Any,
    row: int = 0,
    *,
    ax: Axes | None = None,
    residual_ax: Axes | None = None,
    **reading: Unpack[ReadKeywords],
) -> Axes:
    """Draw one source's magnitudes against what each class predicts for each band from all the others.

    The bars hold 68%. A missing band is left out. An upper limit, or a flux under twice its error, is a
    triangle at its 95% limit. A radio flux informs the predictions but is not drawn.

    Parameters
    ----------
    model : Model, name or path
        radio, quasar, general, or a model from `train` or `adapt`.
    table : table-like or path
    row : int
        Counted from 0.
    ax : matplotlib.axes.Axes, optional
    residual_ax : matplotlib.axes.Axes, optional
        Where to draw how far the source lies from each prediction, in standard deviations.
    **reading
        How to read the table: see `agnz.photometry.ReadOptions`.
    """
    model, source = quantities.read(model, table, row, **reading)
    if not isinstance(model, TrainedModel):
        raise AgnzError(f"{model.name} does not predict photometry; use radio, quasar, general or your own")
    bands = [band.name for band in quantities.by_wavelength(model, quantities.measured(source).bands)]
    ax, chances = prepare(ax, "", "AB magnitude, dereddened"), model.infer(source).class_probabilities[0]
    if not bands or np.isnan(chances).any():
        return _no_answer(ax, "prediction")
    own, x = source.only(bands), np.arange(len(bands))
    flux, error, is_limit = own.flux[:, 0], own.error[:, 0], own.is_limit[:, 0]
    is_faint = is_limit | (flux < 2 * error)
    seen = magnitude_of_flux(np.where(is_faint & ~is_limit, np.maximum(flux, 0) + 2 * error, flux))
    fluxes, deviates = map(
        np.array, zip(*(predicted_band(model, source, band) for band in bands), strict=True)
    )
    # A class that is fainter than a limit does not disagree with it.
    deviates[is_limit] = np.minimum(deviates[is_limit], 0)
    predicted = np.nan_to_num(magnitude_of_flux(fluxes), nan=40.0)
    for position, name in enumerate(model.classes):
        (faint, median, bright), shade = predicted[:, position].T, colour(position, name)
        beside = x + 0.5 * ((position + 0.5) / len(model.classes) - 0.5)
        label = f"{class_label(name)}, P = {chances[position]:.2f}"
        look: dict[str, Any] = {"color": shade, "marker": "sD^Pp"[position % 5], "markersize": 4}
        ax.errorbar(beside, median, [median - bright, faint - median], ls="", lw=1.2, label=label, **look)
        if residual_ax:
            residual_ax.plot(x, deviates[:, position], linewidth=0.5 + 1.5 * chances[position], **look)
    ax.plot(x, seen, color=GREY, linewidth=0.6, zorder=0)
    ax.hlines(seen, x - 0.33, x + 0.33, color=INK, linewidth=0.8)
    bars = 2.5 * np.log10(1 + error[~is_faint] / flux[~is_faint])
    ax.errorbar(x[~is_faint], seen[~is_faint], bars, fmt="o", color=INK, mfc="white", ms=5, label="Measured")
    if is_faint.any():
        ax.plot(x[is_faint], seen[is_faint], "v", color=INK, mfc="white", label="95% limit", zorder=3)
    brightest, faintest = float(seen.min()), float(seen.max())
    reach = np.clip([predicted.max(), predicted.min()], brightest - 1.5, faintest + 1.5).tolist()
    ax.set_ylim(max(reach[0], faintest) + 0.2, min(reach[1], brightest) - 0.2)
    legend(ax, loc="upper left", bbox_to_anchor=(1, 1))
    if residual_ax:
        prepare(residual_ax, "", r"Brighter by ($\sigma$)").axhspan(
            -2, 2, color=GREY, alpha=0.15, linewidth=0
        )
        residual_ax.set_ylim(-_MOST_SIGMAS - 0.7, _MOST_SIGMAS + 0.7)
    labels = [quantities.band_label(band, bands) for band in bands]
    is_crowded = len(labels) * max(map(len, labels)) > 60
    for each in filter(None, (ax, residual_ax)):
        each.set_xticks(x, labels, rotation=60 * is_crowded)
        each.set_xlim(-0.6, len(bands) - 0.4)
        each.tick_params(axis="x", which="minor", length=0)
    return ax
