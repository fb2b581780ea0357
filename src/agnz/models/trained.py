"""Class probabilities and p(z) from one Gaussian mixture over redshift and photometry."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.errors import AgnzError, option
from agnz.core.files import PathLike
from agnz.core.flags import Quality
from agnz.mixture import Mixture, Observations
from agnz.models.apertures import in_psf_magnitudes
from agnz.models.base import Draws, Model
from agnz.models.census import Census
from agnz.models.conditioning import Conditioner
from agnz.models.coordinates import REDSHIFT, Coordinates, Coverage
from agnz.models.draws import draw_counted, draw_given
from agnz.models.extension import extended
from agnz.models.labels import class_name
from agnz.models.populations import Population, add_evidence
from agnz.models.prediction import Inference
from agnz.models.priors import Counts, RedshiftPrior, read_redshift_prior, wanted_fractions
from agnz.models.reweighting import supported_range, under_redshift_prior
from agnz.models.storage import (
    MAX_BANDS,
    MAX_CLASSES,
    Arrays,
    Header,
    check,
    digest_of,
    finite_array,
    pack_mixture,
    read_archive,
    rising_array,
    unpack_mixture,
    write_archive,
)
from agnz.photometry import Band, Photometry, Request
from agnz.redshift import MixturePDF

KIND = "mixture"
BUILT_IN_FOLDER = Path(__file__).with_name("builtin")
OWN_PRIOR = "training"
_TAIL_FLAG = 0.1
# Some catalogues give a star's velocity as a redshift.
STELLAR_REDSHIFT = 0.002
_RANGES = ("low", "high", "is_sufficient", "is_anchor")


class _Marginal(NamedTuple):
    """A model over the bands that one catalogue has, which are `dims` of the whole."""

    dims: list[int]
    coordinates: Coordinates
    coverage: Coverage
    conditioner: Conditioner


class _Kinds(NamedTuple):
    """The distinct pairs of class and population: that of each component, then facts of each pair."""

    of_component: Ints
    label: Ints
    populations: list[Population]
    group: Ints  # in the census


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TrainedModel(Model):
    """Component k belongs to class `labels[k]`, and its weight includes that class's prior.

    Attributes
    ----------
    has_redshift
        (classes,). p(z) assumes that the source is of one of the classes that have one.
    member, population
        (K,) the separate fit that each component comes from, and its place in `populations`.
    counts
        Where given, they replace the training set's mix of classes at each magnitude.
    redshift_priors
        By name, for `with_priors`.
    redshift_only
        Bands that no labelled row had. They inform p(z), and not the classes.
    psf_bands
        Those that one catalogue gives only as PSF magnitudes. They are not saved.
    remembered
        How the training files were read.
    provenance
        JSON-able facts: data credit, seed, training rows and held-out figures.
    """

    name: str
    description: str
    classes: tuple[str, ...]
    z_range: tuple[float, float] | None
    coordinates: Coordinates
    mixture: Mixture
    labels: Ints
    has_redshift: Bools
    coverage: Coverage
    member: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    population: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    populations: tuple[Population, ...] = (Population(),)
    aperture: str = "psf"
    point_sources: bool = False
    counts: Counts | None = None
    redshift_priors: Mapping[str, RedshiftPrior] = field(default_factory=dict)
    redshift_only: tuple[str, ...] = ()
    psf_bands: tuple[str, ...] = ()
    remembered: tuple[Mapping[str, Any], ...] = ()
    provenance: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("member", "population"):
            if not len(getattr(self, name)):
                object.__setattr__(self, name, np.zeros(len(self.labels), np.int64))
        request = Request(
            self.coordinates.bands,
            self.aperture,
            point_sources=self.point_sources,
            sparse=True,
            allows_for_psf=all(each.resolved for each in self.populations),
            remembered=self.remembered,
        )
        object.__setattr__(self, "request", request)
        if self.has_redshift.sum() == 1 and (len(self.classes) > 1 or self.classes == ("qso",)):
            object.__setattr__(self, "redshift_class", self.classes[self.has_redshift.argmax()])

    @property
    def redshift_classes(self) -> tuple[str, ...]:
        return tuple(np.array(self.classes)[self.has_redshift].tolist())

    def identity(self) -> dict[str, Any]:
        return {"name": self.name, "parameters": self._digest}

    def save(self, path: PathLike, *, overwrite: bool = False, compact: bool = False) -> None:
        """Write the one file that `agnz.load` and `--model` read. `compact` rounds it to single precision."""
        write_archive(path, KIND, *_pack(self, compact), overwrite=overwrite)

    # Answers

    def infer(self, photometry: Photometry) -> Inference:
        marginal = self._marginal(photometry.bands)
        rows = marginal.coordinates.observe(photometry)
        answered = marginal.coverage.has_data(rows)
        log_priors = self._log_priors(marginal, rows, photometry)
        log_odds, chi2, pdf = marginal.conditioner(rows, log_priors, answered)
        flags = marginal.coverage.flags(rows, chi2)
        if (labelled := self._labelled_bands(marginal, rows)) is not rows:
            log_odds = marginal.conditioner.log_odds(labelled, log_priors)
        shares = _softmax(log_odds)
        probabilities = self._by_class(shares)

        if tails := [place for place, kind in enumerate(self._kinds.populations) if kind.is_tail]:
            flags[shares[:, tails].sum(axis=1) > _TAIL_FLAG] |= Quality.HIGH_Z_TAIL
        flags[~answered] = Quality.NO_DATA
        if pdf is not None and (is_lost := answered & ~pdf.is_valid).any():
            flags[is_lost] |= Quality.OUT_OF_RANGE
            answered &= ~is_lost
        probabilities[~answered] = np.nan
        return Inference(probabilities, pdf, answered * rows.counts, flags)

    def log_density(self, photometry: Photometry) -> Floats:
        marginal = self._marginal(photometry.bands)
        rows = marginal.coordinates.observe(photometry)
        log_odds = marginal.conditioner.log_odds(rows, np.zeros((len(rows), len(self._kinds.label))))
        return np.asarray(
            np.logaddexp.reduce(log_odds, axis=1) - np.logaddexp.reduce(self.mixture.log_weights)
        )

    def classes_given_redshift(self, photometry: Photometry, z: Floats) -> Floats:
        marginal, kinds = self._marginal(photometry.bands), self._kinds
        is_distant = self.has_redshift[kinds.label] | [kind.has_redshift for kind in kinds.populations]
        is_local = (z < STELLAR_REDSHIFT) & ~is_distant.all() | ~is_distant.any()
        rows = marginal.coordinates.observe(photometry, np.where(is_local, np.nan, z))
        log_priors = self._log_priors(marginal, rows, photometry)
        log_odds = marginal.conditioner.log_odds(self._labelled_bands(marginal, rows), log_priors)
        probabilities = self._by_class(_softmax(np.where(is_local[:, None] == is_distant, -np.inf, log_odds)))
        return np.where(marginal.coverage.has_data(rows)[:, None], probabilities, np.nan)

    def observe(self, photometry: Photometry, z: Floats | None = None) -> tuple[list[int], Observations]:
        """The mixture's dimensions that the photometry has, the redshift first, and the rows in them."""
        marginal = self._marginal(photometry.bands)
        return marginal.dims, marginal.coordinates.observe(photometry, z)

    def log_factors(self, photometry: Photometry) -> Floats:
        """(n, K): ln of what the counts, and each row's shape, motion and place, multiply the weights by."""
        marginal = self._marginal(photometry.bands)
        rows = marginal.coordinates.observe(photometry)
        return self._log_priors(marginal, rows, photometry)[:, self._kinds.of_component]

    def _log_priors(self, marginal: _Marginal, rows: Observations, photometry: Photometry) -> Floats:
        """(n, kinds)."""
        kinds, (dims, magnitude) = self._kinds, marginal.coordinates.brightness(rows)
        if self._census:
            log_priors = self._census.log_ratios_of(np.take(marginal.dims, dims), magnitude)[:, kinds.group]
        else:
            log_priors = np.zeros((len(rows), len(kinds.label)))
        add_evidence(log_priors, kinds.populations, photometry.context, magnitude)
        # A row with nothing but limits has no counterpart that could have been matched by mistake.
        if (is_unseen := photometry.flags & int(Quality.LIMITS_ONLY) > 0).any():
            log_priors[np.ix_(is_unseen, [each.is_interloper for each in kinds.populations])] -= 30
        return log_priors

    def _labelled_bands(self, marginal: _Marginal, rows: Observations) -> Observations:
        is_hidden = [False, *(name in self.redshift_only for name in marginal.coordinates.names)]
        return replace(rows, values=np.where(is_hidden, np.nan, rows.values)) if any(is_hidden) else rows

    def _by_class(self, shares: Floats) -> Floats:
        totals = np.zeros((len(shares), len(self.classes)), order="F")
        for label, share in zip(self._kinds.label, shares.T, strict=True):
            totals[:, label] += share
        return np.minimum(totals, 1.0)  # rounding can pass 1

    def _marginal(self, bands: tuple[str, ...]) -> _Marginal:
        if bands not in self._marginals:
            names, kinds = [name for name in self.coordinates.names if name in bands], self._kinds
            dims = [REDSHIFT, *map(self.coordinates.dim, names)]
            mixture, coordinates = self.mixture.marginal(dims), self.coordinates.only(names)
            if self.psf_bands:
                resolved = np.array([(each.resolved or [0.0])[0] for each in self.populations])
                mixture = in_psf_magnitudes(mixture, coordinates, self.psf_bands, resolved[self.population])
            conditioner = Conditioner(
                mixture=mixture,
                population=kinds.of_component,
                class_of=kinds.label,
                in_pdf=self.has_redshift[kinds.label],
                classes=self.classes,
                z_range=self.z_range,
                z_offset=self.coordinates.z_offset,
            )
            self._marginals[bands] = _Marginal(dims, coordinates, self.coverage.only(dims), conditioner)
        return self._marginals[bands]

    @cached_property
    def _marginals(self) -> dict[tuple[str, ...], _Marginal]:
        return {}

    @cached_property
    def _kinds(self) -> _Kinds:
        keys, of_component = np.unique(
            self.labels * len(self.populations) + self.population, return_inverse=True
        )
        label, place = np.divmod(keys, len(self.populations))
        populations = [self.populations[each] for each in place]
        is_apart = np.array([each.counts is not None for each in populations])
        group = np.unique(np.where(is_apart, len(self.classes) + keys, label), return_inverse=True)[1]
        return _Kinds(of_component, label, populations, group)

    @cached_property
    def _census(self) -> Census | None:
        if self.counts is None:
            return None
        kinds = self._kinds
        firsts = np.unique(kinds.group, return_index=True)[1]
        counts = [kinds.populations[kind].counts or self.counts[kinds.label[kind]] for kind in firsts]
        return Census(self.mixture, self.coordinates, kinds.group[kinds.of_component], counts)

    @cached_property
    def _digest(self) -> str:
        header, arrays = _pack(self, compact=False)
        for name in ("description", "provenance", "remembered"):
            del header[name]
        return digest_of([], list(arrays.values()), header)

    # Priors

    @property
    def class_fractions(self) -> Floats:
        """The prior share of each class."""
        if self._census is None:
            totals = np.bincount(self.labels, self.mixture.weights)
        else:
            labels = self._kinds.label[np.unique(self._kinds.group, return_index=True)[1]]
            totals = np.bincount(labels, [counts.totals[0] for counts in self._census.counts])
        return np.asarray(totals / totals.sum())

    def redshift_prior(self, edges: Floats) -> Floats:
        if self.z_range is None:
            return super().redshift_prior(edges)
        own = self._sky_mixture.marginal([REDSHIFT])[self.has_redshift[self.labels]].normalised()
        pdf = MixturePDF.from_dense(
            own.weights[None],
            own.means[:, 0],
            own.covariances[:, 0, 0],
            z_min=self.z_range[0],
            z_max=self.z_range[1],
            log_offset=self.coordinates.z_offset,
        )
        return np.asarray(pdf.describe([], edges)[2][0])

    def with_priors(self, *, class_fractions: Any = None, redshift_prior: Any = None) -> TrainedModel:
        """A copy for another sample.

        `class_fractions` is "equal" or {class: share}; classes left out share the rest. `redshift_prior` is
        "training", a name in `redshift_priors`, or a table or file with the columns z and density.
        """
        model, fractions = self, None
        if class_fractions is not None:
            if isinstance(class_fractions, str) and class_fractions.lower() == "equal":
                class_fractions = self._equal_fractions()
            fractions = wanted_fractions(class_fractions, self.classes, self.class_fractions)
        if (prior := self._find_prior(redshift_prior)) is not None:
            model = model._with_redshift_prior(prior, fractions)
        if fractions is None:
            return model
        named = {str(name).lower() for name in class_fractions}
        # A sample's own shares already reflect where on the sky it lies, and any cut on shape.
        changes: dict[str, Any] = {"kept": 1.0} if "galaxy" in named else {}
        if "star" in named:
            changes["absolute_magnitude"] = None
        model = replace(model, populations=tuple(replace(each, **changes) for each in model.populations))
        return model._with_fractions(fractions)

    def _equal_fractions(self) -> dict[str, float]:
        is_sought = np.isin(
            range(len(self.classes)),
            self._kinds.label[[not kind.is_interloper for kind in self._kinds.populations]],
        )
        share = self.class_fractions[is_sought].sum() / is_sought.sum()
        return dict.fromkeys(np.array(self.classes)[is_sought].tolist(), float(share))

    def without_counts(self) -> TrainedModel:
        """Nearly the same model, with the sky's counts folded into the components."""
        populations = tuple(replace(each, counts=None) for each in self.populations)
        return replace(self, mixture=self._sky_mixture.normalised(), counts=None, populations=populations)

    @property
    def _sky_mixture(self) -> Mixture:
        return self._census.sky_mixture if self._census else self.mixture

    def _find_prior(self, given: Any) -> RedshiftPrior | None:
        if given is None or isinstance(given, RedshiftPrior):
            return given
        if self.z_range is None:
            raise AgnzError(f"the model {self.name} has no redshifts, so it takes no redshift prior")
        named = {OWN_PRIOR: None, **self.redshift_priors}
        if isinstance(given, str) and given.lower() in named:
            return named[given.lower()]
        if isinstance(given, str) and not Path(given).exists():
            raise AgnzError(f"the redshift prior {given} is neither a file nor one of {', '.join(named)}")
        return read_redshift_prior(given)

    def _with_fractions(self, fractions: Floats) -> TrainedModel:
        # A class stays in the mixture, however faintly, so that p(z) given that class is still defined.
        gain = np.maximum(fractions, 1e-100) / self.class_fractions
        if self._census is None:
            return replace(self, mixture=self.mixture.reweighted(np.log(gain)[self.labels]))
        labels = self._kinds.label[np.unique(self._kinds.group, return_index=True)[1]]
        return self._with_counts_times(list(gain[labels]))

    def _with_counts_times(self, factors: Sequence[Floats | float]) -> TrainedModel:
        """`factors` has an entry for each group of the census."""
        assert self.counts is not None
        density, populations, kinds = self.counts.density.copy(), list(self.populations), self._kinds
        for factor, kind in zip(factors, np.unique(kinds.group, return_index=True)[1], strict=True):
            if own := (population := kinds.populations[kind]).counts:
                populations[populations.index(population)] = replace(population, counts=own.scaled(factor))
            else:
                density[kinds.label[kind]] *= factor
        return replace(self, counts=replace(self.counts, density=density), populations=tuple(populations))

    def _with_redshift_prior(self, prior: RedshiftPrior, fractions: Floats | None) -> TrainedModel:
        assert self.z_range is not None
        z_range, before = supported_range(prior, self.z_range), self._census
        mixture, source = under_redshift_prior(
            self.mixture,
            self.coordinates,
            prior,
            z_range=z_range,
            is_moved=self.has_redshift[self.labels],
            labels=self.labels,
            kinds=self._kinds.of_component,
            census=before,
            fractions=fractions,
        )
        model = replace(self.with_components(mixture, source), z_range=z_range)
        if before and model._census:
            model = model._with_counts_times(model._census.growth_from(before))
        # The share of the sources that have a redshift stays as it was.
        old, new, moved = self.class_fractions, model.class_fractions, self.has_redshift
        return model._with_fractions(np.where(moved, new * old[moved].sum() / new[moved].sum(), old))

    # Other models

    def with_components(self, mixture: Mixture, source: Ints | None = None) -> TrainedModel:
        """A copy in which component j takes its class, member and population from the old `source[j]`."""
        own = slice(None) if source is None else source
        return replace(
            self,
            mixture=mixture,
            labels=self.labels[own],
            member=self.member[own],
            population=self.population[own],
        )

    def members(self) -> list[Model]:
        """Those without every population borrow what they lack from the whole."""
        kinds, found = self._kinds.of_component, []
        totals = np.bincount(kinds, self.mixture.weights)
        for member in np.unique(self.member):
            own = np.flatnonzero((self.member == member) | ~np.isin(kinds, kinds[self.member == member]))
            gains = np.log(totals / np.bincount(kinds[own], self.mixture.weights[own]))
            found.append(self.with_components(self.mixture[own].reweighted(gains[kinds[own]]), own))
        return [*found]

    def with_filters(self, bands: Sequence[Band]) -> TrainedModel:
        if not bands:
            return self
        mixture, coordinates, weights = extended(self.mixture, self.coordinates, bands)
        nearest = [*range(self.mixture.dims), *weights.argmax(axis=1)]
        is_anchor = np.r_[self.coverage.is_anchor, np.zeros(len(bands), bool)]
        coverage = replace(self.coverage.only(nearest), is_anchor=is_anchor)
        return replace(self, mixture=mixture, coordinates=coordinates, coverage=coverage)

    def with_psf_bands(self, bands: tuple[str, ...]) -> TrainedModel:
        if bands and bands not in self._psf_copies:
            self._psf_copies[bands] = replace(self, psf_bands=bands)
        return self._psf_copies.get(bands, self)

    @cached_property
    def _psf_copies(self) -> dict[tuple[str, ...], TrainedModel]:
        """Kept, since a copy takes longer to set up than a few rows take to predict."""
        return {}

    # Simulation

    def draw(
        self,
        n: int,
        rng: np.random.Generator,
        *,
        class_fractions: Any = None,
        of_class: str | None = None,
        z: float | Floats | None = None,
        magnitude: float | Floats | None = None,
        band: str | None = None,
    ) -> Draws:
        model = self.with_priors(class_fractions=class_fractions)
        given = self._given(n, z, magnitude, band)
        is_allowed = np.ones(len(self.classes), bool) if z is None else self.has_redshift
        if of_class is not None:
            is_allowed = is_allowed & np.equal(self.classes, of_class.lower())
        if not is_allowed.any():
            choices = ", ".join(np.array(self.classes)[self.has_redshift | (z is None)])
            raise AgnzError(
                f"the model {self.name} cannot draw that class here; it can draw {choices or 'none'}"
            )
        if z is not None and magnitude is None and model.counts is not None:
            model = model.without_counts()

        points, classes, rows = np.empty((n, self.mixture.dims)), np.empty(n, np.int64), np.arange(n)
        if not given:
            shares = model.class_fractions * is_allowed
            classes[:] = rng.choice(len(shares), n, p=shares / shares.sum())
        low, high = self.coordinates.from_z(np.array(self.z_range or (0.0, np.inf)))
        for _ in range(1000):
            if given:
                values = {dim: column[rows] for dim, column in given.items()}
                points[rows], classes[rows] = model._draw_given(is_allowed, values, rng)
            else:
                for label in np.unique(classes[rows]):
                    own = rows[classes[rows] == label]
                    points[own] = model._draw_class(label, len(own), rng)
            is_outside = (points[rows, REDSHIFT] <= low) | (points[rows, REDSHIFT] >= high)
            if z is not None or not len(rows := rows[is_outside & self.has_redshift[classes[rows]]]):
                redshifts = np.where(
                    self.has_redshift[classes], self.coordinates.to_z(points[:, REDSHIFT]), np.nan
                )
                return Draws(self.coordinates.photometry_at(points), redshifts, classes)
        raise AgnzError(f"the model {self.name} has no such sources within its range of redshift")

    def _given(
        self, n: int, z: float | Floats | None, magnitude: float | Floats | None, band: str | None
    ) -> dict[int, Floats]:
        """The values that a draw fixes, by dimension."""
        given = {}
        if z is not None:
            low, high = self.z_range or (np.nan, np.nan)
            if not np.all((np.asarray(z) >= low) & (np.asarray(z) <= high)):
                raise AgnzError(f"the model {self.name} can draw redshifts from {low:g} to {high:g} only")
            given[REDSHIFT] = self.coordinates.from_z(np.broadcast_to(z, n))
        if magnitude is not None:
            if band not in self.coordinates.names:
                raise AgnzError(
                    f"a magnitude needs {option('band')}, one of {', '.join(self.coordinates.names)}"
                )
            given[self.coordinates.dim(band)] = self.coordinates.from_ab(band, np.broadcast_to(magnitude, n))
        return given

    def _draw_class(self, label: int, n: int, rng: np.random.Generator) -> Floats:
        if self._census:
            return draw_counted(self._census, self.labels == label, n, rng)
        return self.mixture[self.labels == label].sample(n, rng)[0]

    def _draw_given(
        self, is_allowed: Bools, given: dict[int, Floats], rng: np.random.Generator
    ) -> tuple[Floats, Ints]:
        own, dims, values = is_allowed[self.labels], list(given), np.transpose(list(given.values()))
        group = np.zeros(own.sum(), np.intp)
        factors: Floats = np.zeros((len(values), 1))
        if self._census:
            present, group = np.unique(self._census.group[own], return_inverse=True)
            factors = self._census.log_ratios(dims[-1], values[:, -1])[:, present]
        points, components = draw_given(self.mixture[own], dims, values, factors, group, rng)
        return points, self.labels[own][components]


def _softmax(log_odds: Floats) -> Floats:
    odds = np.exp(log_odds - log_odds.max(axis=1, keepdims=True))
    odds /= np.asarray(sum(odds.T))[:, None]  # NumPy would add a lone row in another order
    return np.asarray(odds)


@cache
def load_builtin(name: str) -> TrainedModel:
    return read_archive(BUILT_IN_FOLDER / f"{name}.agnz", unpack)


# The model file


def _pack(model: TrainedModel, compact: bool) -> tuple[Header, Arrays]:
    coordinates, coverage = model.coordinates, model.coverage
    plain = ("name", "description", "z_range", "aperture", "point_sources", "redshift_only", "remembered")
    arrays = pack_mixture(model.mixture, compact=compact)
    arrays |= {name: getattr(model, name) for name in ("labels", "member", "population")}
    header = {
        **{name: getattr(model, name) for name in plain},
        "classes": dict(zip(model.classes, map(bool, model.has_redshift), strict=True)),
        "class_fractions": model.class_fractions.tolist(),
        "bands": [band.to_dict() for band in coordinates.bands],
        "softenings": coordinates.softenings,
        "z_offset": coordinates.z_offset,
        "training_range": {name: getattr(coverage, name).tolist() for name in _RANGES},
        "worst_misfit": coverage.worst_misfit,
        **_pack_counts(model.counts, arrays, ""),
        "populations": [
            {trait.name: getattr(each, trait.name) for trait in fields(each) if trait.name != "counts"}
            | _pack_counts(each.counts, arrays, f"population{index}_")
            for index, each in enumerate(model.populations)
        ],
        "redshift_priors": {name: prior.band for name, prior in model.redshift_priors.items()},
        "provenance": dict(model.provenance),
    }
    for index, prior in enumerate(model.redshift_priors.values()):
        arrays |= {f"prior{index}_{name}": getattr(prior, name) for name in ("z", "magnitudes", "density")}
    return header, arrays


def _pack_counts(counts: Counts | None, arrays: Arrays, prefix: str) -> Header:
    if counts is not None:
        arrays |= {f"{prefix}counts_magnitudes": counts.magnitudes, f"{prefix}counts_density": counts.density}
    return {"counts_band": counts and counts.band, "counts_span": counts and counts.span}


def _from_version_1(header: Header, arrays: Arrays) -> tuple[Header, Arrays]:
    """Version 1 marked the components of the high-redshift tail, and had no other population."""
    no_counts = {"counts_band": None, "counts_span": None}
    populations = [no_counts, no_counts | {"name": "distant galaxies", "is_tail": True}]
    added = {"populations": populations, "counts_span": None, "redshift_only": [], "remembered": []}
    return header | added, arrays | {"population": arrays["is_tail"], "member": 0 * arrays["labels"]}


def unpack(header: Header, arrays: Arrays) -> TrainedModel:
    if header["format_version"] == 1:
        header, arrays = _from_version_1(header, arrays)
    bands, classes = tuple(map(Band.from_dict, header["bands"])), tuple(header["classes"])
    if not (0 < len(bands) <= MAX_BANDS and 0 < len(classes) <= MAX_CLASSES):
        raise AgnzError(f"a model has 1 to {MAX_BANDS} bands and 1 to {MAX_CLASSES} classes")
    check(all(name and name == class_name(name) for name in classes), "its class names are")
    softenings = finite_array(
        np.array([*header["softenings"], header["z_offset"]]), "softenings", len(bands) + 1
    )
    check(softenings.min() > 0, "its softenings are")
    coordinates = Coordinates(bands, tuple(softenings[:-1].tolist()), float(softenings[-1]))
    check(
        len(set(coordinates.names)) == len(bands) and header["aperture"] in ("psf", "model", "auto"),
        "its bands are",
    )
    mixture = unpack_mixture(arrays, len(bands) + 1)
    labels = finite_array(arrays["labels"], "labels", len(mixture)).astype(np.int64)
    check(np.array_equal(np.unique(labels), np.arange(len(classes))), "its labels are")
    has_redshift, z_range = np.array(list(header["classes"].values()), bool), header["z_range"]
    if z_range is not None or has_redshift.any():
        check(has_redshift.any() and 0 <= z_range[0] < z_range[1] < np.inf, "its redshift range is")
    low, high, sufficient, anchor = (
        finite_array(np.array(header["training_range"][name]), "ranges", mixture.dims) for name in _RANGES
    )
    member, population = (
        finite_array(arrays[name], "labels", len(mixture)).astype(np.int64)
        for name in ("member", "population")
    )
    populations = [
        _unpack_population(record, arrays, coordinates, f"population{index}_")
        for index, record in enumerate(header["populations"])
    ]
    check(population.min() >= 0 and population.max() < len(populations), "its populations are")
    check(all(isinstance(record, dict) for record in header["remembered"]), "its remembered columns are")
    return TrainedModel(
        name=str(header["name"]),
        description=str(header["description"]),
        classes=classes,
        z_range=z_range and (float(z_range[0]), float(z_range[1])),
        coordinates=coordinates,
        mixture=mixture,
        labels=labels,
        has_redshift=has_redshift,
        coverage=Coverage(low, high, sufficient > 0, anchor > 0, float(header["worst_misfit"])),
        member=member,
        population=population,
        populations=tuple(populations),
        aperture=header["aperture"],
        point_sources=bool(header["point_sources"]),
        counts=_unpack_counts(header, arrays, coordinates, len(classes), ""),
        redshift_priors={
            name: _unpack_prior(band, arrays, coordinates, f"prior{index}_")
            for index, (name, band) in enumerate(header["redshift_priors"].items())
        },
        redshift_only=tuple(map(str, header["redshift_only"])),
        remembered=tuple(header["remembered"]),
        provenance=dict(header["provenance"]),
    )


def _unpack_population(record: Header, arrays: Arrays, coordinates: Coordinates, prefix: str) -> Population:
    traits = {name: value for name, value in record.items() if not name.startswith("counts_")}
    if resolved := traits.get("resolved"):
        traits["resolved"] = tuple(resolved)
        check(len(resolved) == 2 and min(resolved) > 0 and max(resolved) < 1, "its populations are")
    check(
        0 < traits.get("kept", 1.0) <= 1
        and np.isfinite([traits.get(name) or 0.0 for name in ("motion", "absolute_magnitude")]).all(),
        "its populations are",
    )
    return Population(counts=_unpack_counts(record, arrays, coordinates, 1, prefix), **traits)


def _unpack_counts(
    record: Header, arrays: Arrays, coordinates: Coordinates, rows: int, prefix: str
) -> Counts | None:
    band, span = record["counts_band"], record["counts_span"]
    if band is None:
        return None
    magnitudes = rising_array(arrays[prefix + "counts_magnitudes"], "number counts")
    density = finite_array(arrays[prefix + "counts_density"], "number counts", rows, len(magnitudes))
    check(band in coordinates.names and len(magnitudes) > 1 and density.min() > 0, "its number counts are")
    if span is not None:
        low, high = rising_array(np.array(span), "number counts").tolist()
        span = low, high
    return Counts(band, magnitudes, density, span)


def _unpack_prior(band: str | None, arrays: Arrays, coordinates: Coordinates, prefix: str) -> RedshiftPrior:
    z, magnitudes = (rising_array(arrays[prefix + name], "redshift priors") for name in ("z", "magnitudes"))
    density = finite_array(arrays[prefix + "density"], "redshift priors", len(magnitudes), len(z))
    check(
        band in (None, *coordinates.names) and density.min() >= 0 and density.any(1).all(),
        "its redshift priors are",
    )
    return RedshiftPrior(z, density, magnitudes, band)
