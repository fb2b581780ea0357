"""Peaks and scores from one row's table."""

from agnz.core.arrays import Floats
from agnz.core.jit import inline
from agnz.redshift.table import CDF, DENSITY, SLOPE, Z, crps, derivative, piece, redshift, solve, value

# The outline lists the nodes and the turning points between them, so the density is monotonic from one
# entry to the next. A place is a node's index plus the fraction of the way to the next.
_PLACE, _HEIGHT = range(2)
OUTLINE_ROWS = 2


@inline
def _trace_outline(table: Floats, n_nodes: int, threshold: float, outline: Floats) -> int:
    size = 0
    for node in range(n_nodes):
        outline[_PLACE, size], outline[_HEIGHT, size] = node, table[DENSITY, node]
        size += 1
        if (
            node + 1 < n_nodes
            and table[SLOPE, node] * table[SLOPE, node + 1] < 0.0
            and max(table[DENSITY, node], table[DENSITY, node + 1]) > 0.5 * threshold
        ):
            c = piece(table, DENSITY, node)
            turn = solve(derivative(c), 0.0, 0.0, 1.0)
            outline[_PLACE, size], outline[_HEIGHT, size] = node + turn, value(c, turn)
            size += 1
    return size


@inline
def _split(place: float, n_nodes: int) -> tuple[int, float]:
    node = min(int(place), n_nodes - 2)
    return node, place - node


@inline
def _crossing(
    table: Floats, n_nodes: int, outline: Floats, size: int, entry: int, height: float
) -> tuple[float, float]:
    """Redshift and CDF where the density passes `height` after `entry`, or at the end of the range."""
    if entry < 0 or entry == size - 1:
        end = 0 if entry < 0 else n_nodes - 1
        return table[Z, end], table[CDF, end]
    node, start = _split(outline[_PLACE, entry], n_nodes)
    t = solve(piece(table, DENSITY, node), height, start, outline[_PLACE, entry + 1] - node)
    return redshift(table, node, t), value(piece(table, CDF, node), t)


@inline
def _rank(found: Floats, row: int, count: int, z: float, probability: float, width: float) -> None:
    """Insert a peak among the `count` found so far, most probable first."""
    slot = min(2 + 3 * count, found.shape[1])
    while slot > 2 and found[row, slot - 2] < probability:
        if slot < found.shape[1]:
            for field in range(3):
                found[row, slot + field] = found[row, slot - 3 + field]
        slot -= 3
    if slot < found.shape[1]:
        found[row, slot], found[row, slot + 1], found[row, slot + 2] = z, probability, width


@inline
def _find_peaks(table: Floats, n_nodes: int, outline: Floats, found: Floats, row: int) -> None:
    threshold = 1.0 / (table[Z, n_nodes - 1] - table[Z, 0])
    size = _trace_outline(table, n_nodes, threshold, outline)
    count = highest = first = top = 0
    for last in range(size):
        height = outline[_HEIGHT, last]
        highest = last if height > outline[_HEIGHT, highest] else highest
        if height < threshold:
            first = top = last + 1
            continue
        top = last if height > outline[_HEIGHT, top] else top
        if last + 1 < size and outline[_HEIGHT, last + 1] >= threshold:
            continue
        below = _crossing(table, n_nodes, outline, size, first - 1, threshold)[1]
        probability = _crossing(table, n_nodes, outline, size, last, threshold)[1] - below
        half = max(0.5 * outline[_HEIGHT, top], threshold)
        left, right = first, last
        while outline[_HEIGHT, left] < half:
            left += 1
        while outline[_HEIGHT, right] < half:
            right -= 1
        start = _crossing(table, n_nodes, outline, size, left - 1, half)[0]
        width = _crossing(table, n_nodes, outline, size, right, half)[0] - start
        node, t = _split(outline[_PLACE, top], n_nodes)
        _rank(found, row, count, redshift(table, node, t), min(max(probability, 0.0), 1.0), width)
        count += 1
    node, t = _split(outline[_PLACE, highest], n_nodes)
    found[row, 0], found[row, 1] = count, redshift(table, node, t)


@inline
def answer_survey(
    table: Floats, n_nodes: int, outline: Floats, row: int, truths: Floats, scores: Floats, peaks: Floats
) -> None:
    """Fill in one row of a `Survey`. `outline` is scratch space, twice as long as the table."""
    for column in range(truths.shape[1]):
        scores[row, column] = crps(table, n_nodes, truths[row, column])
    if peaks.shape[1]:
        _find_peaks(table, n_nodes, outline, peaks, row)
