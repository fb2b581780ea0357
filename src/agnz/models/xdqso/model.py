"""Quasar probabilities and p(z) from relative fluxes (DiPompeo et al. 2015, section 2.1)."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.errors import AgnzError, option
from agnz.core.files import PathLike
from agnz.core.flags import Quality
from agnz.mixture import Mixture, Observations, Posterior, condition
from agnz.models.base import DrawKeywords, Draws, Model
from agnz.models.prediction import Column, Inference
from agnz.models.storage import (
    Arrays,
    Header,
    check,
    digest_of,
    finite_array,
    pack_mixture,
    rising_array,
    unpack_mixture,
    write_archive,
)
from agnz.models.trained import TrainedModel, load_builtin
from agnz.models.xdqso.densities import (
    BIN_CENTRES,
    I_MAX,
    I_MIN,
    N_BINS,
    SURVEYS,
    Z_MAX,
    Z_MIN,
    Fit,
    NumberCounts,
    absolute_fluxes,
    bin_of,
    i_magnitude,
    relative_fluxes,
)
from agnz.photometry import BANDS, SDSS, Photometry, Request
from agnz.redshift import MixturePDF

if TYPE_CHECKING:
    from astropy.table import Table


_RANGE: dict[str, Any] = {"z_min": Z_MIN, "z_max": Z_MAX, "log_offset": 0.0}
_BROAD_BINS = {"qso_lowz": "z < 2.2", "qso_midz": "2.2 < z < 3.5", "qso_highz": "z > 3.5"}
SUSPECT_Z, SUSPECT_G = 4.5, 21.5
_FASTEST_STAR = 0.005  # as a redshift
_CITATIONS = (
    "Bovy et al. 2011, ApJ 729, 141",
    "Bovy et al. 2012, ApJ 749, 41",
    "DiPompeo et al. 2015, MNRAS 452, 3124",
)


def _survey_bits(bands: Sequence[str]) -> int:
    """A set of surveys as a number that is larger for the more telling set: WISE, then UKIDSS, then GALEX."""
    return sum(1 << bit for bit, members in enumerate(SURVEYS.values()) if set(members) & set(bands))


class XDQSO(Model):
    """A star or a quasar, by the density of its relative fluxes times the class's counts at its i.

    Args:
        fits: one for each combination of surveys; a row takes the one that covers most of its own.
        counts: by class, which is "star", "qso" (with redshifts), or "qso_lowz", "qso_midz" and "qso_highz".
        source: JSON-able facts that identify the fits.
        bands: those to read from a catalogue; by default, all that the fits use.
    """

    def __init__(
        self,
        name: str,
        description: str,
        fits: Sequence[Fit],
        counts: Mapping[str, NumberCounts],
        *,
        source: Mapping[str, Any],
        bands: Sequence[str] | None = None,
    ) -> None:
        self.name, self.description, self.source = name, description, dict(source)
        self.provenance = {"citations": _CITATIONS}
        self.fits, self.counts = tuple(fits), dict(counts)
        self.classes = tuple(kind for kind in ("qso", "star") if any(key.startswith(kind) for key in counts))
        names = bands or dict.fromkeys(band for fit in fits for band in fit.bands)
        self.request = Request(tuple(BANDS[band] for band in names), point_sources=True, required=("i",))
        self.z_range, self.redshift_class = ((Z_MIN, Z_MAX), "qso") if "qso" in counts else (None, None)
        self._bits = np.array([_survey_bits(fit.bands) for fit in fits])
        self._fit_for = np.array(
            [max(range(len(fits)), key=lambda k: (self._bits[k] & had, -self._bits[k])) for had in range(8)]
        )

    def identity(self) -> dict[str, Any]:
        return {"name": self.name, **self.source}

    def fit(self, surveys: Sequence[str] = tuple(SURVEYS)) -> Fit:
        """The fit at hand that best covers SDSS and `surveys`, from "galex", "ukidss" and "wise"."""
        if isinstance(surveys, str) or set(surveys) - SURVEYS.keys():
            raise AgnzError(f"surveys must be a list from {', '.join(SURVEYS)}, not {surveys!r}")
        return self.fits[self._fit_for[_survey_bits([SURVEYS[name][0] for name in surveys])]]

    def judge(self) -> TrainedModel:
        return load_builtin("quasar")

    def infer(self, photometry: Photometry) -> Inference:
        photometry = photometry.only(self.request.names)
        n, i = len(photometry), i_magnitude(photometry)
        bins, present = bin_of(i), ~np.isnan(photometry.flux)
        had = np.zeros(n, np.int64)
        for band, rows in zip(photometry.bands, present, strict=True):
            had |= rows * _survey_bits([band])
        chosen = self._fit_for[had]
        uses = np.array([[band in fit.bands for fit in self.fits] for band in photometry.bands])
        n_bands = (present & uses[:, chosen]).sum(axis=0)
        has_data = ~np.isnan(i) & (n_bands > 1)
        answered = has_data & (bins >= 0)

        log_like, chi2 = {name: np.full(n, np.nan) for name in self.counts}, np.full(n, np.inf)
        pdfs, order = [], []
        for place in np.unique(chosen[answered]):
            rows = np.flatnonzero(answered & (chosen == place))
            for name, found in _condition(self.fits[place], photometry[rows], bins[rows]).items():
                log_like[name][rows], chi2[rows] = found.log_density, np.minimum(chi2[rows], found.chi2)
                if name == "qso":
                    pdfs.append(
                        MixturePDF.from_dense(found.weights, found.mean[0], found.variance[0], **_RANGE)
                    )
                    order.append(rows)
        pdf = _in_row_order(pdfs, order, answered) if self.z_range else None
        # A far outlier can have all of its p(z) beyond the range, and then no class is to be trusted either.
        is_lost = answered & (pdf is not None and ~pdf.is_valid)
        answered &= ~is_lost
        for values in log_like.values():
            values[is_lost] = np.nan

        odds = np.array([log_like[name] for name in self.counts])
        odds += np.log([counts(np.where(answered, i, I_MIN)) for counts in self.counts.values()])
        odds = np.exp(odds - odds.max(axis=0))
        share = dict(zip(self.counts, odds / odds.sum(axis=0), strict=True))
        totals = [
            np.minimum(sum(share[key] for key in share if key.startswith(kind)), 1) for kind in self.classes
        ]

        raised = {
            Quality.NO_DATA: ~has_data,
            Quality.OUT_OF_RANGE: has_data & ~answered,
            Quality.BANDS_DROPPED: answered & (had & ~self._bits[chosen] != 0),
            # A Gaussian leaves under one source in a million this far out.
            Quality.POOR_FIT: is_lost | answered & (chi2 > 24 + 2.5 * n_bands),
        }
        flags = sum(rows * np.int32(flag) for flag, rows in raised.items())
        extra = _extra_columns(share, log_like, np.where(answered, had & self._bits[chosen], 0))
        return Inference(
            np.column_stack(totals),
            pdf,
            np.where(answered, n_bands, 0),
            np.asarray(flags),
            extra,
            peak_flags=None
            if pdf is None or "g" not in photometry.bands
            else partial(_suspects, photometry, pdf),
        )

    def classes_given_redshift(self, photometry: Photometry, z: Floats) -> Floats:
        """Of these two classes, a redshift alone tells which."""
        is_star = (z < _FASTEST_STAR) & ("star" in self.classes)
        return np.eye(len(self.classes))[is_star.astype(int)]

    def redshift_prior(self, edges: Floats) -> Floats:
        """The N(z) of the quasars with I_MIN <= i < I_MAX, as the probability of each bin."""
        if self.z_range is None:
            return super().redshift_prior(edges)
        bins, counts = self.fit(()).mixtures["qso"], self.counts["qso"](BIN_CENTRES)
        every, starts = Mixture.concatenate(bins), np.cumsum([0, *map(len, bins)])
        pdf = MixturePDF.from_ragged(
            starts, every.weights, every.means[:, 0], every.covariances[:, 0, 0], **_RANGE
        )
        return counts @ pdf.bin_probabilities(edges) / counts.sum()

    def draw(self, n: int, rng: np.random.Generator, **options: Unpack[DrawKeywords]) -> Draws:
        """Field sources, in the widest fit's bands. `class_fractions={"qso": 1}` overrules the counts."""
        fractions, of_class = options.pop("class_fractions", None), options.pop("of_class", None)
        if given := [keyword for keyword, value in options.items() if value is not None]:
            raise AgnzError(f"{self.name} cannot simulate with {option(given[0])}; use quasar or general")
        fractions = {of_class: 1.0} if of_class else fractions
        edges = np.linspace(I_MIN, I_MAX, 471)
        weights = np.array([counts((edges[1:] + edges[:-1]) / 2) for counts in self.counts.values()])
        kinds = np.array([self.classes.index(name.split("_")[0]) for name in self.counts])
        if fractions is not None:
            wanted = np.array([float(fractions.get(kind, 0)) for kind in self.classes])
            if fractions.keys() - set(self.classes) or not (wanted.min() >= 0 and 0 < wanted.sum() < np.inf):
                raise AgnzError(f"the class fractions must be positive shares of {', '.join(self.classes)}")
            weights *= (wanted / np.bincount(kinds, weights.sum(axis=1)))[kinds, None]
        which, cell = np.divmod(
            rng.choice(weights.size, n, p=weights.ravel() / weights.sum()), weights.shape[1]
        )
        i = rng.uniform(edges[cell], edges[cell + 1])

        fit, names = self.fit(), self.request.names
        flux, z = np.full((len(names), n), np.nan), np.empty(n)
        for place, name in enumerate(self.counts):
            rows = np.flatnonzero(which == place)
            drawn, z[rows] = fit.draw(name, i[rows], rng)
            flux[np.ix_(np.array([names.index(band) for band in fit.bands]), rows)] = drawn.flux
        return Draws(Photometry.of(names, flux), z, kinds[which])

    def locus(self, z: Sequence[float] | Floats, *, i: float = 19.0, surveys: Sequence[str] = ()) -> Table:
        """The mean quasar at each redshift: `z_qso`, and asinh SDSS, Vega WISE and other AB magnitudes."""
        from astropy.table import Table

        redshifts, place = np.atleast_1d(np.asarray(z, np.float64)), int(bin_of(np.array(i)))
        if self.z_range is None:
            raise AgnzError(f"the model {self.name} has no redshifts; use xdqsoz")
        if place < 0 or not np.all((redshifts >= Z_MIN) & (redshifts <= Z_MAX)):
            raise AgnzError(f"the locus is defined for {I_MIN} <= i < {I_MAX} and {Z_MIN} <= z <= {Z_MAX}")
        fit = self.fit(surveys)
        if lacking := [name for name in surveys if SURVEYS[name][0] not in fit.bands]:
            raise AgnzError(f"no fit at hand has {lacking[0]} beside the other surveys; run `agnz fetch`")
        at_z: list[Mixture] = [fit.mixtures["qso"][place].given([0], [value]) for value in np.log(redshifts)]
        ratios = np.array([part.weights @ part.means for part in at_z]).reshape(-1, len(fit.bands) - 1)
        mean = Photometry.of(fit.bands, absolute_fluxes(ratios, np.full(len(ratios), i), fit.bands))
        systems = dict.fromkeys(SDSS, "asinh") | dict.fromkeys(SURVEYS["wise"], "vega")
        magnitudes = {band: mean.magnitude(band, systems.get(band, "ab"))[0] for band in fit.bands}
        return Table({"z_qso": redshifts, **magnitudes}, units=dict.fromkeys(magnitudes, "mag"))


def _condition(fit: Fit, photometry: Photometry, bins: Ints) -> dict[str, Posterior]:
    values, covariances, is_limit = relative_fluxes(photometry, fit.bands, leading=1)
    np.negative(values, out=values)
    return {
        name: condition(
            mixture,
            Observations(values, covariances, is_limit, subset=bins, members=members),
            targets=[0] if name == "qso" else [],
            components=name == "qso",
        )
        for name, (mixture, members) in fit.stacked.items()
    }


def _in_row_order(pdfs: list[MixturePDF], order: Sequence[Ints], answered: Bools) -> MixturePDF:
    if len(pdfs) == 1 and answered.all():
        return pdfs[0]
    blank = MixturePDF.from_dense(np.zeros((1, 1)), 0.0, 1.0, **_RANGE)
    places = np.zeros(len(answered), np.intp)
    places[np.concatenate([np.zeros(0, np.intp), *order])] = 1 + np.arange(answered.sum())
    return MixturePDF.concatenate([blank, *pdfs])[places]


def _suspects(photometry: Photometry, pdf: MixturePDF, z_peak: Floats | None) -> Ints:
    """The paper finds many faint, distant candidates to be the neighbours of red stars (section 3.3)."""
    is_faint = photometry.magnitude("g", "asinh")[0] > SUSPECT_G
    if z_peak is None:
        # Peaks are dear, and one beyond SUSPECT_Z needs some probability there.
        rows = np.flatnonzero(is_faint & (pdf.probability(SUSPECT_Z - 0.1, Z_MAX) > 1e-3))
        z_peak = np.zeros(len(pdf))
        z_peak[rows] = pdf[rows].peaks().z_peak
    return (is_faint & (z_peak > SUSPECT_Z)) * np.int32(Quality.SUSPECT_HIGH_Z)


def _extra_columns(share: dict[str, Floats], log_like: dict[str, Floats], used: Ints) -> dict[str, Column]:
    columns: dict[str, Column] = {
        f"p_{name}": (share[name], None, f"Probability of a quasar at {span}")
        for name, span in _BROAD_BINS.items()
        if name in share
    }
    for name, values in log_like.items():
        columns[f"ln_like_{name}"] = (values, None, f"ln of the density of the relative fluxes for {name}")
    for bit, survey in enumerate(SURVEYS):
        columns[f"{survey}_used"] = (used >> bit & 1 == 1, None, f"Whether {survey.upper()} fluxes were used")
    return columns


KIND = "relative-flux"


class BinnedModel(XDQSO):
    """An XDQSOz model that agnz fitted itself, by the paper's recipe.

    `provenance` holds JSON-able facts: data credit, seed, training rows and held-out figures.
    """

    def __init__(
        self,
        name: str,
        description: str,
        fit: Fit,
        counts: Mapping[str, NumberCounts],
        provenance: Mapping[str, Any],
    ) -> None:
        parts = [Mixture.concatenate(bins) for bins in fit.mixtures.values()]
        source = {"parameters": digest_of(parts, [table.density for table in counts.values()])}
        super().__init__(name, description, [fit], counts, source=source)
        self.provenance = {**self.provenance, **provenance}

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the one file that `agnz.load` and `--model` read."""
        (fit,) = self.fits
        header = {"name": self.name, "description": self.description, "provenance": dict(self.provenance)}
        arrays: Arrays = {}
        for name, counts in self.counts.items():
            arrays |= pack_mixture(Mixture.concatenate(fit.mixtures[name]), f"{name}_")
            arrays |= {f"{name}_counts_magnitudes": counts.i, f"{name}_counts_density": counts.density}
        contents = {"bands": fit.bands, "classes": self.classes}
        write_archive(path, KIND, header | contents, arrays, overwrite=overwrite)


def unpack(header: Header, arrays: Arrays) -> BinnedModel:
    bands = header["bands"]
    check("i" in bands and len(set(bands) & BANDS.keys()) == len(bands) > 1, "its bands are")
    check(header["classes"] in (["qso"], ["qso", "star"]), "its classes are")
    mixtures, counts = {}, {}
    for name in header["classes"]:
        stacked = unpack_mixture(arrays, len(bands) - (name == "star"), f"{name}_", bins=N_BINS)
        mixtures[name] = [stacked[own] for own in np.split(np.arange(len(stacked)), N_BINS)]
        i = rising_array(arrays[f"{name}_counts_magnitudes"], "number counts")
        check(len(i) > 3, "its number counts are")
        counts[name] = NumberCounts(
            i, finite_array(arrays[f"{name}_counts_density"], "number counts", len(i))
        )
    return BinnedModel(
        str(header["name"]),
        str(header["description"]),
        Fit(bands, mixtures),
        counts,
        dict(header["provenance"]),
    )
