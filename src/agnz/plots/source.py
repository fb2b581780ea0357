"""The p(z) of one source."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from agnz.core.arrays import Floats
from agnz.core.errors import AgnzError
from agnz.models.prediction import INTERVALS
from agnz.models.registry import load
from agnz.photometry import SDSS, WISE
from agnz.plots.quantities import read_photometry
from agnz.plots.style import GREY, INK, class_label, colour, legend, literal, prepare
from agnz.redshift import MixturePDF, RedshiftPDF

_SURVEYS = {
    "WISE": WISE,
    "radio": ("radio",),
    "SDSS": SDSS,
    "GALEX": ("nuv", "fuv"),
    "UKIDSS": tuple(f"ukidss_{letter}" for letter in "yjhk"),
}


def _one_row(pdf: Any, row: int) -> RedshiftPDF:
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


def _no_answer(ax: Axes) -> Axes:
    ax.text(0.5, 0.5, "No p(z) for this source", transform=ax.transAxes, ha="center", color=GREY)
    return ax


def pz(pdf: Any, row: int = 0, *, z_true: float | None = None, ax: Axes | None = None) -> Axes:
    """One row of a `Prediction` or a `RedshiftPDF`: p(z), each class's part, and central intervals."""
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
    # Stars have no redshift, so they have no part in p(z).
    if isinstance(one, MixturePDF) and len(set(one.class_names) - {"star"}) > 1:
        for position, name in enumerate(one.class_names):
            if (share := one.class_share(name)[0]) >= 0.005:
                part = share * one.for_class(name).density(z)[0]
                ax.plot(
                    z,
                    part,
                    color=colour(position, name),
                    linewidth=1.2,
                    label=f"{class_label(name)} {share:.0%}",
                )
    return _finish(ax, z, z_true)


def _growing_sets(present: list[str], first: str) -> dict[str, list[str]]:
    """One survey, then each other added in turn; band by band where the surveys are not known."""
    surveys = {name: [band for band in _SURVEYS[name] if band in present] for name in (first, *_SURVEYS)}
    known = {band for bands in surveys.values() for band in bands}
    steps = {name: bands for name, bands in surveys.items() if bands}
    steps |= {band: [band] for band in present if band not in known}
    sets: dict[str, list[str]] = {}
    for name, bands in steps.items():
        sets[f"+ {name}" if sets else name] = [*next(reversed(sets.values()), []), *bands]
    return sets


def pz_by_bands(
    model: Any,
    table: Any,
    row: int = 0,
    *,
    band_sets: Mapping[str, Sequence[str]] | None = None,
    z_true: float | None = None,
    ax: Axes | None = None,
    **reading: Any,
) -> Axes:
    """One row's p(z) from several sets of bands: by default one survey, then each other added in turn."""
    model = load(model)
    if model.z_range is None:
        raise AgnzError(f"the model {model.name} has no p(z) to draw")
    photometry = read_photometry(model, table, row=row, **reading)
    present = [
        band for band, flux in zip(photometry.bands, photometry.flux[:, 0], strict=True) if np.isfinite(flux)
    ]
    curves = {}
    for name, bands in (
        band_sets or _growing_sets(present, "SDSS" if model.request.point_sources else "WISE")
    ).items():
        kept = np.zeros((len(photometry.bands), 1), dtype=bool)
        kept[[photometry.index(band) for band in bands]] = True
        flux, error = (np.where(kept, values, np.nan) for values in (photometry.flux, photometry.error))
        pdf = model.infer(
            replace(photometry, flux=flux, error=error, is_limit=photometry.is_limit & kept)
        ).pdf
        if pdf is not None and pdf.is_valid[0]:
            curves[name] = pdf
    ax = prepare(ax, "Redshift", "$p(z)$")
    if not curves:
        return _no_answer(ax)
    z = _grid(list(curves.values()), z_true)
    for position, (name, pdf) in enumerate(curves.items()):
        ax.plot(z, pdf.density(z)[0], color=colour(position), label=literal(name))
    return _finish(ax, z, z_true)
