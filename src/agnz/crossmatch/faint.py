"""Which unmatched sources are infrared-faint, rather than missed; and their upper limits."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agnz.catalogue import find_column
from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.columns import from_numpy, is_text, text_scalar, whole
from agnz.core.jit import kernel
from agnz.crossmatch.archives import Archive
from agnz.crossmatch.choice import Choice
from agnz.crossmatch.cones import Cones
from agnz.crossmatch.flags import MatchFlag
from agnz.crossmatch.likelihood import OUTSIDE_REGION, HostModel, chance_beyond
from agnz.crossmatch.reference import Candidates, LocalReference
from agnz.crossmatch.targets import Kind, Targets
from agnz.crossmatch.wise import ReferencePhotometry

_SURROUNDINGS = 90.0
_W1_BEAM = 6.1
# A neighbour must come this near the survey's depth, or the reference is cut or confusion-limited there.
_DEPTH_MARGIN = 0.3

# What the neighbours show. The low bits say which quadrants of two grids, 45 degrees apart, hold one.
_HIDES, _REACHES_DEPTH = 1 << 8, 1 << 9


def _evidence(neighbours: Candidates, depth: float) -> tuple[Ints, Ints]:
    east, north = neighbours.east, neighbours.north
    quadrant = (east > 0).view(np.uint8) + 2 * (north > 0).view(np.uint8)
    turned = 4 + (east > north).view(np.uint8) + 2 * (east > -north).view(np.uint8)
    # A source hides others within a beam of it, and farther the brighter it is.
    reach = _W1_BEAM * np.exp(0.28 * np.fmax(15 - neighbours.magnitude, 0))
    bits = (np.int16(1) << quadrant) | (np.int16(1) << turned)
    bits |= (neighbours.separation < reach) * np.int16(_HIDES)
    bits |= (neighbours.magnitude >= depth - _DEPTH_MARGIN) * np.int16(_REACHES_DEPTH)
    return neighbours.cone, bits


def faint_flags(
    targets: Targets,
    choice: Choice,
    searched: Floats,
    model: HostModel,
    reference: LocalReference | Archive,
    photometry: ReferencePhotometry,
) -> Ints:
    """(targets,) bits to add. An empty error region counts only where the survey could have seen a host."""
    flags = np.zeros(len(targets), np.int16)
    which = np.flatnonzero((choice.flags == MatchFlag.UNMATCHED) & (targets.kind == Kind.COMPACT))
    empty_radius = np.minimum(choice.nearest_separation[which], searched[which])
    which = which[chance_beyond(model, targets, which, empty_radius) < OUTSIDE_REGION]
    if not len(which) or "w1" not in photometry.depth:
        return flags

    cones = Cones(targets.ra[which], targets.dec[which], np.full(len(which), _SURROUNDINGS))
    seen = np.zeros(len(which), np.int16)
    depth = photometry.depth["w1"]
    for cone, bits in reference.around(cones).search(
        cones, photometry.w1_alone(), lambda c: _evidence(c, depth)
    ):
        _accumulate(cone, bits, seen)
    # Seen from beyond the edge of a field, the sources leave at least one quadrant of each grid empty.
    surrounded = ((seen & 0x0F) == 0x0F) | ((seen & 0xF0) == 0xF0)
    flags[which] = np.select(
        [((seen & _HIDES) > 0) | targets.may_be_lobe[which], ~surrounded | ((seen & _REACHES_DEPTH) == 0)],
        [MatchFlag.CONFUSED, MatchFlag.NO_COVERAGE],
        MatchFlag.INFRARED_FAINT,
    )
    return flags


@kernel
def _accumulate(cone: Ints, bits: Ints, seen: Ints) -> None:
    for pair in range(len(cone)):
        seen[cone[pair]] |= bits[pair]


def with_limits(counterparts: pa.Table, faint: Bools, photometry: ReferencePhotometry) -> pa.Table:
    """Write limits into the empty rows `faint` as WISE does: a magnitude, no error, and quality U."""
    schema, limited = counterparts.schema, photometry.limits(counterparts.schema)
    if not (faint.any() and limited):
        return counterparts
    cells = {photometry.bands[band][0]: from_numpy(np.array([depth]))[0] for band, depth in limited.items()}
    if (quality := find_column(schema, "ph_qual", "qph")) and is_text(whole(counterparts[quality]).type):
        letters = ["U" if band in limited else "X" for band in ("w1", "w2", "w3", "w4")]
        cells[quality] = text_scalar("".join(letters[: 2 if photometry.depth_origin == "CatWISE" else 4]))
    for name, cell in cells.items():
        column = whole(counterparts[name])
        if not (pa.types.is_floating(column.type) or is_text(column.type)):
            column = column.cast(pa.float64())
        column = pc.if_else(from_numpy(faint), cell.cast(column.type), column)
        field = schema.field(name).with_type(column.type)
        counterparts = counterparts.set_column(schema.get_field_index(name), field, column)
    return counterparts
