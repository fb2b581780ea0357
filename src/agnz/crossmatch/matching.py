"""The steps of a match, from two catalogues to one table."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from agnz.catalogue import SAMPLE_ROWS, append_columns, as_arrow, open_catalogue
from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.columns import find_column, floats, make_table, require_column
from agnz.core.errors import AgnzError, option
from agnz.core.files import PathLike
from agnz.crossmatch.archives import PRESETS, Archive, names_archive
from agnz.crossmatch.background import Background, displace_targets, measure_background, probe_targets
from agnz.crossmatch.cones import Cones
from agnz.crossmatch.likelihood import OUTSIDE_REGION, Choice, chance_beyond, choose, fit_hosts, search_radius
from agnz.crossmatch.masks import as_masks, mask_columns
from agnz.crossmatch.radio import (
    FLUX,
    RADIO_MHZ,
    RadioReader,
    RadioSources,
    SourceKind,
    Targets,
    header_frequency,
    make_targets,
)
from agnz.crossmatch.reference import (
    Candidates,
    LocalReference,
    ProgressReporter,
    ReferencePhotometry,
    catalogued_bands,
    no_progress,
)
from agnz.crossmatch.result import MatchFlag, MatchResult
from agnz.photometry import BANDS, SURVEYS, photometry_columns
from agnz.photometry.positions import PositionColumns, require_positions
from agnz.photometry.radio import DEFAULT_INDEX
from agnz.photometry.units import factor

# How far the curves against radius reach, unless `radius` is larger.
_CURVE_ARCSEC = 15.0
# What a further match needs to know of each source.
_CARRIED = ("best_ra", "best_dec", "source_error_arcsec", "source_size_arcsec")
_VERDICT = ("match_probability", "match_separation", "match_flags")
_MOTION = r"(e_)?(parallax|plx|pmra|pmdec?)(_ivar|_error)?"

_SURROUNDINGS, _W1_BEAM = 90.0, 6.1
# In a cut-out, fewer neighbours than this often fail by chance to surround a source.
_TELLING_NEIGHBOURS = 16
# A neighbour must come this near the survey's depth, or the reference is cut or confusion-limited there.
_DEPTH_MARGIN = 0.3
# What the neighbours show. The low bits say which quadrants of two grids, 45 degrees apart, hold one.
_HIDES, _REACHES_DEPTH = 1 << 8, 1 << 9


def match(
    catalogue: Any,
    against: Any,
    *,
    method: Literal["likelihood", "nearest"] | None = None,
    radius: float | None = None,
    min_probability: float = 0.5,
    min_snr: float | None = None,
    snr_bands: Sequence[str] | None = None,
    hdu: int | str | None = None,
    ra: str | None = None,
    dec: str | None = None,
    position_error: float | str | Sequence[str] | None = None,
    error_unit: str | None = None,
    size: float | str | None = None,
    size_unit: str | None = None,
    flux: str | None = None,
    flux_unit: str | None = None,
    frequency: float | None = None,
    spectral_index: float = DEFAULT_INDEX,
    reference_ra: str | None = None,
    reference_dec: str | None = None,
    magnitude: str | None = None,
    keep: Sequence[str] | None = None,
    depth: Mapping[str, float] | None = None,
    masks: Mapping[str, Any] | None = None,
    table: str | None = None,
    cache: PathLike | None = None,
    chunk_rows: int = 2000,
    timeout: float = 300.0,
    retries: int = 4,
    progress: ProgressReporter = no_progress,
) -> MatchResult:
    """Find each source's counterpart, with the probability that it is the right one.

    Bare angles are arcsec and frequencies MHz; Astropy quantities are converted.

    Parameters
    ----------
    catalogue : table, path or paths
        Radio sources, or any positions. A row whose position is NaN, masked or impossible stays in its
        place, flagged. Given the result of an earlier match, this adds another survey to its hosts.
    against : table, path, paths or str
        One reference catalogue, of any size. An archive's name ("allwise", "catwise", "allwise-cds",
        "catwise-cds", "legacy", "panstarrs", "gaia") or a TAP address is sent the positions.
    method
        By default the likelihood ratio, or the nearest source if there is a `radius`.
    radius
        No counterpart is taken from farther away.
    min_probability
        The least that the likelihood ratio accepts.
    min_snr, snr_bands
        Reject counterparts below this signal-to-noise ratio in any of the bands (W1, W2 and W3).
    hdu
        The catalogue's FITS extension.
    ra, dec, position_error, size, flux
        The catalogue's columns, where they are not recognised. The 1-sigma error along each axis and the
        deconvolved major axis may be numbers; a NaN or masked cell counts as unknown.
    error_unit, size_unit, flux_unit
        Their units, which outrank the file's.
    frequency, spectral_index
        The flux's frequency, and alpha in S ~ nu^alpha, by which it is scaled to 1.4 GHz.
    reference_ra, reference_dec, magnitude
        The reference's columns of position, and of the magnitude that weighs candidates.
    keep
        The reference's columns to copy; by default all.
    depth
        {band: Vega magnitude}: the limits of infrared-faint sources, in place of the survey's.
    masks
        {column to add: a `Mask`, a path or a table of circles}.
    table, cache, chunk_rows, timeout, retries
        The table at a TAP address; where answers are kept; and each query's positions, seconds and retries.
    progress
        Called with a step's description and length, it gives a context that takes each count of rows done.

    Returns
    -------
    MatchResult
        One row for each input row, in order. A model's `predict` reads it as it stands.

    Examples
    --------
    >>> infrared = agnz.match("vlass.fits", "allwise.parquet")  # doctest: +SKIP
    >>> agnz.match(infrared, "legacy.fits").write("matched.fits")  # doctest: +SKIP
    """
    if method not in (None, "likelihood", "nearest"):
        raise AgnzError(f"{option('method')} is likelihood or nearest, not {method!r}")
    radius = _within("radius", _in_unit("radius", radius, "arcsec"), 0.001, 600)
    frequency = _within("frequency", _in_unit("frequency", frequency, "MHz"), *RADIO_MHZ)
    position_error, size = (
        _in_unit("position_error", position_error, "arcsec"),
        _in_unit("size", size, "arcsec"),
    )
    _within("min_probability", min_probability, 0, 1)
    _within("min_snr", min_snr, 0, 1e6)
    _within("spectral_index", spectral_index, -5, 5)
    keep, snr_bands = ([names] if isinstance(names, str) else names for names in (keep, snr_bands))
    by_distance = method == "nearest" or (method is None and radius is not None)
    if by_distance:
        _refuse_changes("the nearest source is taken", min_probability=min_probability)

    source = open_catalogue(catalogue, hdu=hdu) if _is_path(catalogue) else None
    rows, notes = as_arrow(source or catalogue), list(source.notes if source else [])
    sky_masks = as_masks(masks or {})
    find_positions = partial(
        require_positions, ra=reference_ra, dec=reference_dec, keywords=("reference_ra", "reference_dec")
    )
    if table and not (names_archive(against) and against.lower() not in PRESETS):
        raise AgnzError(f"{option('table')} goes with a TAP address in {option('against')}")
    reference: LocalReference | Archive
    if names_archive(against):
        reference = Archive(
            against,
            find_positions,
            progress,
            also_wanted=[*(keep or []), magnitude or ""],
            table=table,
            cache=cache,
            chunk_rows=int(_within("chunk_rows", chunk_rows, 1, 100_000)),
            timeout=_within("timeout", timeout, 0.01, 86_400),
            retries=int(_within("retries", retries, 0, 20)),
        )
    else:
        reference = _open_local(against, find_positions, progress)
        _refuse_changes(
            "the reference is no archive",
            cache=cache,
            chunk_rows=chunk_rows,
            timeout=timeout,
            retries=retries,
        )
    photometry = ReferencePhotometry(reference.schema, magnitude, min_snr, snr_bands, depth)
    kept = [
        require_column(reference.schema, name, asked_by="keep") for name in keep or reference.schema.names
    ]
    label = photometry.label or re.sub(r"\W", "_", reference.name.partition(".")[0])[:24].lower()

    earlier = None
    if not (ra or dec) and _continues_a_chain(rows.schema, label):
        if any(
            given is not None
            for given in (position_error, error_unit, size, size_unit, flux, flux_unit, frequency)
        ):
            raise AgnzError(
                "the input is an earlier match, which has read its errors, sizes and fluxes; leave out the "
                f"options for those, or start afresh by naming {option('ra')} and {option('dec')}"
            )
        earlier, rows = rows.select([*_CARRIED, *_VERDICT]), rows.drop_columns([*_CARRIED, *_VERDICT])
        sources, fluxes = _carried_sources(earlier), make_table({})
        reading = {"position": "best_ra, best_dec: the earlier counterpart's, or else the source's own"}
    else:
        reader = RadioReader(rows, ra, dec)
        sources = reader.sources(position_error, error_unit, size, size_unit)
        fluxes = reader.fluxes(
            flux, flux_unit, frequency, spectral_index, header_frequency(source or catalogue)
        )
        if not fluxes.num_columns:
            _refuse_changes("no flux is scaled to 1.4 GHz", spectral_index=spectral_index)
        reading, notes = reader.reading, notes + reader.notes
    mask_table, masked = mask_columns(sky_masks, sources.ra, sources.dec)
    if earlier is not None:
        masked |= _flags_of(earlier) & MatchFlag.MASKED.value > 0

    targets = make_targets(sources)
    least_probability = None if by_distance else min_probability
    choice, searched, background = _identify(
        targets, masked[targets.rows], reference, photometry, radius, least_probability
    )
    chosen = _in_input_order(targets, len(rows), choice.row, -1)
    counterparts = searched.take(chosen, list(dict.fromkeys([*kept, *searched.positions.columns])))
    verdict = _verdict(sources, targets, choice, searched.positions.read(counterparts), label, earlier)
    counterparts = counterparts.select(list(dict.fromkeys(kept)))

    reading |= {"reference": reference.name, "magnitude": photometry.ranking_column or "none"}
    if (cut_out := background.cut_out) and cut_out.is_nearest_only:
        notes.append(
            "the reference holds little but one neighbour of each source, so chance matches cannot be "
            f"measured and {background.density[0] * 3600**2:,.0f} sources per square degree are assumed; "
            "fetch every source within 5 arcsec or more of each position, not only the nearest"
        )
    elif cut_out:
        reading["reference"] += f", cut out to about {cut_out.radius:.0f} arcsec around the sources"
    faint = _in_input_order(targets, len(rows), choice.flags, 0) & MatchFlag.INFRARED_FAINT.value > 0
    if faint.any() and (limits := photometry.limits(counterparts.schema)):
        counterparts = photometry.with_limits(counterparts, faint)
        depths = ", ".join(f"{band.upper()} {limit:g}" for band, limit in limits.items())
        reading["limits"] = f"{depths} ({photometry.depth_origin})"
    elif faint.any():
        notes.append("infrared-faint sources have no limits, as no magnitude comes with its error column")
    protected = [*searched.positions.columns, FLUX]
    if earlier is None:
        rows = _supersede_photometry(rows, counterparts.schema, notes)
    else:
        protected += photometry_columns(rows.schema)
    output = _join(rows, counterparts, protected, [fluxes, mask_table, verdict])
    settings = {
        "method": "nearest" if by_distance else "likelihood",
        "radius": choice.radius and float(choice.radius),
        "min_probability": least_probability,
        "min_snr": min_snr,
        "snr_columns": [found.error.column for found in photometry.cut_bands if found.error],
        "spectral_index": spectral_index,
        "chained": earlier is not None,
    }
    return MatchResult(output, choice.quality, choice.curves, settings, reading, notes)


def _refuse_changes(reason: str, **idle: object) -> None:
    """Stop if any of these keywords of `match`, which have no effect here, is not at its default."""
    for keyword, value in idle.items():
        if value != (match.__kwdefaults__ or {})[keyword]:
            raise AgnzError(f"{option(keyword)} has no effect, since {reason}; leave it out")


def _in_unit(keyword: str, value: Any, unit: str) -> Any:
    if not hasattr(value, "unit"):
        return value
    return value.value * factor(str(value.unit), unit, column=option(keyword), remedy="change it")


def _within(keyword: str, value: Any, low: float, high: float) -> Any:
    if value is not None and not (isinstance(value, Real) and low <= float(value) <= high):
        raise AgnzError(
            f"{option(keyword)} takes a number from {low:,.10g} to {high:,.10g} "
            f"(angles in arcsec, frequencies in MHz), not {value}"
        )
    return value


def _is_path(source: Any) -> bool:
    """Whether this names one or more files, rather than being a table."""
    paths = source if isinstance(source, list | tuple) and source else [source]
    return all(isinstance(path, str | os.PathLike) for path in paths)


def _open_local(
    against: Any, find_positions: Callable[[pa.Schema], PositionColumns], progress: ProgressReporter
) -> LocalReference:
    if isinstance(against, str):
        if against == "-":
            raise AgnzError("the reference is read more than once, so it cannot come from standard input")
        if against.replace("-", "").isalnum() and not os.path.lexists(against):
            raise AgnzError(f"{against} is neither a file nor one of the archives {', '.join(PRESETS)}")
    source, name = open_catalogue(against), "a table"
    if _is_path(against):
        name = ", ".join(path.name for path in source.paths[:3]) + (", ..." if len(source.paths) > 3 else "")
    positions = find_positions(source.schema)
    positions.check(source.head(SAMPLE_ROWS))
    return LocalReference(source, positions, name, progress)


def _continues_a_chain(schema: pa.Schema, label: str) -> bool:
    """Whether a table is an earlier match with other surveys. One with the same survey is made afresh."""
    # The catalogues that give limits are WISE's, whose columns share their names.
    interchangeable = [key for key, survey in SURVEYS.items() if survey.depths]
    same = interchangeable if label in interchangeable else [label]
    present = set(schema.names)
    return present >= {*_CARRIED, *_VERDICT} and not any(f"match_flags_{key}" in present for key in same)


def _flags_of(earlier: pa.Table) -> Ints:
    return np.nan_to_num(floats(earlier["match_flags"]), nan=MatchFlag.UNMATCHED).astype(np.int16)


def _carried_sources(earlier: pa.Table) -> RadioSources:
    error, size, flags = floats(earlier[_CARRIED[2]]), floats(earlier[_CARRIED[3]]), _flags_of(earlier)
    return RadioSources(
        *PositionColumns(_CARRIED[:2]).read(earlier),
        error,
        error,
        size,
        multi_component=flags & MatchFlag.MULTI_COMPONENT.value > 0,
        confused=flags & MatchFlag.CONFUSED.value > 0,
        identified=flags & MatchFlag.UNMATCHED.value == 0,
    )


def _search(
    reference: LocalReference | Archive, photometry: ReferencePhotometry, *groups: Cones
) -> tuple[LocalReference, list[Candidates]]:
    """The catalogue searched, and the candidates in each group of cones, found in one pass."""
    cones = Cones(
        *(np.concatenate([getattr(group, name) for group in groups]) for name in ("ra", "dec", "radius"))
    )
    searched, ends = reference.around(cones), np.cumsum([len(group) for group in groups])

    def split(found: Candidates) -> list[Candidates]:
        parts = []
        for group, end in zip(groups, ends.tolist(), strict=True):
            part = found[np.flatnonzero((found.cone >= end - len(group)) & (found.cone < end))]
            parts.append(replace(part, cone=part.cone - (end - len(group))))
        return parts

    blocks = list(zip(*searched.search(cones, photometry, split), strict=True))
    return searched, [Candidates.concatenate(blocks.pop(0)).without_repeats() for _ in groups]


def _identify(
    targets: Targets,
    masked: Bools,
    reference: LocalReference | Archive,
    photometry: ReferencePhotometry,
    radius: float | None,
    min_probability: float | None,
) -> tuple[Choice, LocalReference, Background]:
    """The choice for each target, the catalogue whose rows it counts, and the chance of an unrelated one."""
    curve_radius = max(_CURVE_ARCSEC, radius or 0)
    cones = Cones(targets.ra, targets.dec, np.maximum(search_radius(targets), curve_radius))
    displaced = displace_targets(targets, cones.radius, curve_radius)
    probes = probe_targets(targets, may_be_cut_out=isinstance(reference, LocalReference))
    searched, (real, chance, probed) = _search(reference, photometry, cones, displaced.cones, probes.cones)
    background = measure_background(
        cones,
        real,
        (displaced, chance),
        (probes, probed),
        search=lambda discs: _search(searched, photometry, discs)[1][0],
        n_rows=searched.n_rows or 0,
        usual_density=photometry.usual_density,
    )
    model = fit_hosts(targets, real, background)
    choice = choose(
        targets, real, model, background, displaced, radius=radius, min_probability=min_probability
    )
    choice.flags[masked] |= MatchFlag.MASKED.value

    # An unmatched source may be infrared-faint if the region that would hold its host is empty.
    is_point = (targets.kind == SourceKind.COMPACT) | (targets.kind == SourceKind.IDENTIFIED)
    empty = np.flatnonzero((choice.flags == MatchFlag.UNMATCHED) & is_point)
    reach = np.minimum(cones.radius[empty], background.cut_out.radius if background.cut_out else np.inf)
    distance = np.minimum(choice.nearest_separation[empty], reach)
    empty = empty[chance_beyond(model, targets, empty, distance) < OUTSIDE_REGION]
    if len(empty) and "w1" in photometry.depth:
        fewest = _TELLING_NEIGHBOURS if background.cut_out else 0
        choice.flags[empty] |= _why_empty(targets, empty, reference, photometry, fewest)
    return choice, searched, background


def _why_empty(
    targets: Targets,
    which: Ints,
    reference: LocalReference | Archive,
    photometry: ReferencePhotometry,
    fewest: int,
) -> Ints:
    """A flag for each: INFRARED_FAINT only where its neighbours show that a host would have been seen.

    It takes the `fewest` neighbours to show NO_COVERAGE.
    """

    def evidence(neighbours: Candidates) -> tuple[Ints, Ints]:
        east, north = neighbours.east, neighbours.north
        quadrant = (east > 0).view(np.uint8) + 2 * (north > 0).view(np.uint8)
        turned = 4 + (east > north).view(np.uint8) + 2 * (east > -north).view(np.uint8)
        # A source hides others within a beam of it, and farther the brighter it is.
        reach = _W1_BEAM * np.exp(0.28 * np.fmax(15 - neighbours.magnitude, 0))
        bits = (np.int16(1) << quadrant) | (np.int16(1) << turned)
        bits |= (neighbours.separation < reach) * np.int16(_HIDES)
        bits |= (neighbours.magnitude >= photometry.depth["w1"] - _DEPTH_MARGIN) * np.int16(_REACHES_DEPTH)
        return neighbours.cone, bits

    cones = Cones(targets.ra[which], targets.dec[which], np.full(len(which), _SURROUNDINGS))
    seen, count = np.zeros(len(which), np.int16), np.zeros(len(which), np.int64)
    for cone, bits in reference.around(cones).search(cones, ReferencePhotometry(reference.schema), evidence):
        np.bitwise_or.at(seen, cone, bits)
        count += np.bincount(cone, minlength=len(which))
    # Seen from beyond the edge of a field, the sources leave at least one quadrant of each grid empty.
    surrounded = ((seen & 0x0F) == 0x0F) | ((seen & 0xF0) == 0xF0)
    return np.select(
        [((seen & _HIDES) > 0) | targets.may_be_lobe[which], ~surrounded | ((seen & _REACHES_DEPTH) == 0)],
        [MatchFlag.CONFUSED, np.where(count >= fewest, MatchFlag.NO_COVERAGE, 0)],
        MatchFlag.INFRARED_FAINT,
    )


def _in_input_order(targets: Targets, n_rows: int, column: np.ndarray, otherwise: float) -> np.ndarray:
    """A column of the targets as one of the input; rows with no position get `otherwise`."""
    ordered = np.full(n_rows, otherwise, column.dtype)
    ordered[targets.rows] = column
    return ordered


def _verdict(
    sources: RadioSources,
    targets: Targets,
    choice: Choice,
    counterpart: tuple[Floats, Floats],
    label: str,
    earlier: pa.Table | None,
) -> pa.Table:
    """The match's own columns: for this reference, and for the chain so far."""
    in_order = partial(_in_input_order, targets, len(sources.ra))
    probability = own_probability = in_order(choice.probability, np.nan)
    flags = own_flags = in_order(choice.flags, MatchFlag.UNMATCHED | MatchFlag.BAD_POSITION)
    separation, found = in_order(choice.separation, np.nan), own_flags & MatchFlag.UNMATCHED.value == 0
    if earlier is not None:
        # A second counterpart is the host if the first one is, and if the two are one object.
        inherited = floats(earlier["match_probability"]) * np.where(found, own_probability, 1)
        probability = np.where(sources.identified, inherited, own_probability)
        separation = np.where(sources.identified, floats(earlier["match_separation"]), separation)
        flags = own_flags | _flags_of(earlier)
        flags[found | sources.identified] &= ~np.int16(
            MatchFlag.UNMATCHED | MatchFlag.NO_COVERAGE | MatchFlag.LOW_SNR
        )
    # The first counterpart stays the anchor, so that a chain cannot wander from one object to the next.
    own = sources.ra, sources.dec
    ra, dec = np.where(found & ~sources.identified, counterpart, own)
    error = np.sqrt((sources.ra_error**2 + sources.dec_error**2) / 2)
    return make_table(
        {
            "best_ra": (ra, "deg", "Of the first counterpart found, or else of the source"),
            "best_dec": (dec, "deg", "Of the first counterpart found, or else of the source"),
            "source_error_arcsec": (
                error.astype(np.float32),
                "arcsec",
                "The source's position error, per axis",
            ),
            "source_size_arcsec": (
                sources.size.astype(np.float32),
                "arcsec",
                "The source's deconvolved size",
            ),
            f"match_probability_{label}": (
                own_probability,
                None,
                "match_probability for this reference alone",
            ),
            f"match_flags_{label}": (own_flags, None, "match_flags for this reference alone"),
            "match_probability": (probability, None, "Probability that the counterpart is the host"),
            "match_separation": (separation, "arcsec", "Distance to the counterpart"),
            "match_flags": (flags, None, "Bits of agnz.crossmatch.MatchFlag; 1 is unmatched"),
        }
    )


def _supersede_photometry(rows: pa.Table, counterparts: pa.Schema, notes: list[str]) -> pa.Table:
    """Under any archive's names, a model might take the input's own photometry for the counterpart's."""
    owners = {BANDS[band].survey for band in catalogued_bands(counterparts)}
    bands, rivals = {name for name, band in BANDS.items() if band.survey in owners}, list[str]()
    others = rows.schema
    while readings := [found for band, found in catalogued_bands(others).items() if band in bands]:
        places = [place for found in readings for place in (found.value, found.error) if place]
        rivals += dict.fromkeys(place.column for place in places)
        others = pa.schema([field for field in others if field.name not in rivals])
    if not rivals:
        return rows
    surveys = [survey for survey in SURVEYS.values() if bands.issuperset(survey.bands)]
    marks = [flag.names for survey in surveys for flag in survey.flags]
    marks += [shape.names for survey in surveys for shape in survey.shapes]
    rivals += [name for name in others.names if name.lower() in " ".join(marks).lower().split()]
    notes.append(f"the input's own photometry in these bands now ends in _input ({rivals[0]}_input, ...)")
    return append_columns(rows, rows.select(rivals)).drop_columns(rivals)


def _join(rows: pa.Table, counterparts: pa.Table, kept: list[str], added: list[pa.Table]) -> pa.Table:
    """On a clash the input's column gains `_input`; but for names in `kept`, the counterpart's gives way."""
    names = counterparts.schema.names
    motions = {name for name in names if re.fullmatch(_MOTION, name.lower())}
    kept_names = {name for name in names if name.casefold() in map(str.casefold, kept)} - motions
    # Other surveys' proper motions are far coarser than those that come with a parallax and its error.
    if find_column(rows.schema, "parallax", "Plx") and not find_column(names, "parallax_error", "e_Plx"):
        kept_names |= motions
    taken = {name.casefold() for part in (rows, *added) for name in part.schema.names}
    renamed = {name: f"match_{name}" for name in kept_names if name.casefold() in taken}
    # Letter case alone tells Pan-STARRS's gmag from Gaia's Gmag.
    own_bands = {found.value.column.casefold(): band for band, found in catalogued_bands(rows.schema).items()}
    for band, found in catalogued_bands(counterparts.schema).items():
        if own_bands.get(found.value.column.casefold(), band) != band and found.unit == "mag":
            renamed[found.value.column] = f"{band}_mag"
            renamed |= {found.error.column: f"{band}_mag_err"} if found.error else {}
    for part in counterparts.rename_columns([renamed.get(name, name) for name in names]), *added:
        rows = append_columns(rows, part)
    return rows
