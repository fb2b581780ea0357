"""The steps of a match, from two catalogues to one table."""

import os
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np

from agnz.catalogue import Source, as_arrow, open_catalogue
from agnz.core.arrays import Bools, Floats
from agnz.core.columns import values
from agnz.core.errors import AgnzError
from agnz.crossmatch.archives import PRESETS, Archive, names_archive
from agnz.crossmatch.background import Displaced, displace_targets, measure_background
from agnz.crossmatch.choice import Choice, choose
from agnz.crossmatch.cones import Cones
from agnz.crossmatch.coordinates import required_column
from agnz.crossmatch.faint import faint_flags, with_limits
from agnz.crossmatch.flags import MatchFlag
from agnz.crossmatch.likelihood import fit_hosts, host_probabilities, search_radius
from agnz.crossmatch.masks import as_masks, mask_columns
from agnz.crossmatch.options import MatchOptions, Progress, no_progress
from agnz.crossmatch.output import in_input_order, join, verdict_columns
from agnz.crossmatch.radio import read_radio
from agnz.crossmatch.reference import (
    SAMPLE_ROWS,
    Candidates,
    InMemory,
    LocalReference,
    find_reference_positions,
    is_path,
)
from agnz.crossmatch.repeats import find_repeats
from agnz.crossmatch.result import MatchResult
from agnz.crossmatch.targets import Targets, make_targets
from agnz.crossmatch.wise import ReferencePhotometry, find_photometry

# How far the curves against radius reach, unless --radius is larger.
_CURVE_ARCSEC = 15.0


def _open_reference(against: Any, options: MatchOptions, progress: Progress) -> LocalReference | Archive:
    is_archive = names_archive(against)
    if options.table and not (is_archive and against.lower() not in PRESETS):
        raise AgnzError("--table goes with a TAP address in --against")
    if is_archive:
        return Archive(against, options, progress)
    source: Source | InMemory
    if not is_path(against):
        source, name = InMemory(as_arrow(against)), "a table"
    elif against == "-":
        raise AgnzError("the reference is read more than once, so it cannot come from standard input")
    elif isinstance(against, str) and against.replace("-", "").isalnum() and not os.path.lexists(against):
        raise AgnzError(f"{against} is neither a file nor one of the archives {', '.join(PRESETS)}")
    else:
        source = open_catalogue(against)
        name = ", ".join(path.name for path in source.paths[:3]) + (", ..." if len(source.paths) > 3 else "")
    positions = find_reference_positions(source.schema, options)
    positions.check(source.head(SAMPLE_ROWS))
    return LocalReference(source, positions, name, progress)


def _search(
    reference: LocalReference | Archive,
    photometry: ReferencePhotometry,
    targets: Targets,
    radius: Floats,
    displaced: Displaced,
) -> tuple[LocalReference, Candidates, Candidates]:
    """The catalogue searched, and the candidates of the targets and of the displaced positions."""
    pairs = (
        (targets.ra, displaced.cones.ra),
        (targets.dec, displaced.cones.dec),
        (radius, displaced.cones.radius),
    )
    cones = Cones(*map(np.concatenate, pairs))
    searched, by_chance = reference.around(cones), []

    def split(candidates: Candidates) -> tuple[Candidates, Candidates]:
        is_real = candidates.cone < len(targets)
        chance = candidates[np.flatnonzero(~is_real)]
        return candidates[np.flatnonzero(is_real)], replace(chance, cone=chance.cone - len(targets))

    def keep_chance(real: Candidates, chance: Candidates) -> Candidates:
        by_chance.append(chance)
        return real

    real = Candidates.concatenate(keep_chance(*both) for both in searched.search(cones, photometry, split))
    return searched, real, Candidates.concatenate(by_chance)


def _identify(
    targets: Targets,
    masked: Bools,
    reference: LocalReference | Archive,
    photometry: ReferencePhotometry,
    options: MatchOptions,
) -> tuple[Choice, LocalReference, list[str]]:
    """The choice for each target, the catalogue whose rows it counts, and notes."""
    curve_radius = max(_CURVE_ARCSEC, options.radius or 0)
    radius = np.maximum(search_radius(targets), curve_radius)
    displaced = displace_targets(targets, radius, curve_radius)
    searched, real, chance = _search(reference, photometry, targets, radius, displaced)
    wise_rows = searched.n_rows if searched is reference and photometry.bands else None
    if (repeated := find_repeats(real)).any():
        wise_rows = wise_rows and wise_rows - len(np.unique(real.row[repeated]))
        real = real[~repeated]
    chance = chance[~find_repeats(chance)]
    background = measure_background(len(targets), real, displaced, chance, wise_rows)
    model = fit_hosts(targets, real, chance, background)
    probabilities = host_probabilities(model, targets, real, background)
    choice = choose(targets, real, probabilities, displaced, chance, background, options)
    del real, probabilities
    choice.flags[masked] |= MatchFlag.MASKED.value
    choice.flags[:] |= faint_flags(targets, choice, radius, model, reference, photometry)
    notes = []
    if background.is_extract:
        notes.append(
            "the reference holds little but these sources' neighbours, so chance matches cannot be measured "
            f"and {background.density[0] * 3600**2:,.0f} sources per square degree are assumed; "
            "use all sources within 90 arcsec of each position"
        )
    return choice, searched, notes


def match(
    catalogue: Any,
    against: Any,
    *,
    masks: Mapping[str, Any] | None = None,
    progress: Progress = no_progress,
    **options: Any,
) -> MatchResult:
    """Find each source's counterpart, with the probability that it is the right one.

    Args:
        catalogue: a table or path of radio sources, or of any positions. A row with no position stays in
            its place, flagged.
        against: a table, or path(s) of any size; or "allwise", "catwise", "allwise-cds", "catwise-cds" or a
            TAP address, to which the positions are then uploaded.
        masks: {column to add: a `Mask`, a path or a table of circles}.
        **options: the fields of `MatchOptions`.
    """
    if unknown := options.keys() - {field.name for field in fields(MatchOptions)}:
        raise AgnzError(f"match has no option {', '.join(sorted(unknown))}; see agnz.crossmatch.MatchOptions")
    settings = MatchOptions(**options)
    table, radio = read_radio(catalogue, settings)
    mask_table, masked = mask_columns(as_masks(masks or {}), radio.ra, radio.dec)
    reference = _open_reference(against, settings, progress)
    photometry = find_photometry(reference.schema, settings)
    named = [required_column(reference.schema, name, "--keep") for name in settings.keep or []]
    kept = list(dict.fromkeys(named)) or reference.schema.names

    targets = make_targets(radio)
    choice, searched, notes = _identify(targets, masked[targets.rows], reference, photometry, settings)
    verdict = verdict_columns(targets, len(table), choice)
    faint = (values(verdict["match_flags"]) & MatchFlag.INFRARED_FAINT.value) > 0
    counterparts = searched.take(in_input_order(targets, len(table), choice.row, -1), kept)
    limits = photometry.limits(counterparts.schema)
    if faint.any() and not limits:
        notes.append("infrared-faint sources have no limits, as no magnitude comes with its error column")
    added = [radio.flux_columns, mask_table, verdict]
    output = join(table, with_limits(counterparts, faint, photometry), searched.positions, added, notes)

    reading = radio.reading | {"reference": reference.name, "magnitude": photometry.ranking or "none"}
    if faint.any() and limits:
        depths = ", ".join(f"{band.upper()} {depth:g}" for band, depth in limits.items())
        reading["limits"] = f"{depths} ({photometry.depth_origin})"
    record = {
        "method": "nearest" if settings.by_distance else "likelihood",
        "radius": choice.radius and float(choice.radius),
        "min_probability": None if settings.by_distance else settings.min_probability,
        "min_snr": settings.min_snr,
        "snr_columns": list(photometry.cut_errors),
        "spectral_index": settings.spectral_index,
    }
    return MatchResult(output, choice.quality, choice.curves, record, reading, [*radio.notes, *notes])
