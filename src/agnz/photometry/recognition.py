"""The columns of a file that could hold each band, from their names."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from agnz.photometry.conventions import CONVENTIONS, ERROR_NAMES, IVAR_NAMES, LIMIT_NAMES, Convention
from agnz.photometry.places import Place, Sample, simplify


@dataclass(frozen=True)
class Reading:
    """Where one band is in a file, and what its numbers mean.

    Attributes:
        unit: "mag", a unit of flux, "feature", or None while it is unknown; `system` likewise.
        scale, error_scale: nanomaggies in one unit of a flux and of its error.
        limit: a column that marks upper limits.
        rivals: other columns with the same name, give or take case and punctuation.
        is_stated: the user or the file, and not a custom, gave the system.
    """

    band: str
    value: Place
    unit: str | None
    system: str | None
    origin: str
    error: Place | None = None
    is_ivar: bool = False
    limit: str | None = None
    scale: float = 1.0
    error_scale: float = 1.0
    aperture: str | None = None
    dereddened: bool = False
    is_loose: bool = False
    is_stated: bool = False
    rivals: tuple[str, ...] = ()

    @property
    def meaning(self) -> str:
        system = {"ab": "AB", "vega": "Vega", "asinh": "asinh"}.get(self.system or "")
        if self.unit in ("mag", "nmgy"):
            return f"{system} {'magnitudes' if self.unit == 'mag' else 'nanomaggies'}"
        return "as given" if self.unit == "feature" else str(self.unit)


def recognise(sample: Sample) -> list[Reading]:
    """Every reading that the conventions allow, in their order, and one for each column and band."""
    found: dict[tuple[str, Place], Reading] = {}
    for convention in CONVENTIONS:
        for reading in readings_under(convention, sample):
            found.setdefault((reading.band, reading.value), reading)
    return list(found.values())


def readings_under(convention: Convention, sample: Sample) -> Iterator[Reading]:
    for pattern in convention.patterns.split():
        is_vector = "{}" not in pattern and len(convention.bands) > 1
        elements = sample.vector(pattern, len(convention.bands)) if is_vector else []
        for number, (word, band) in enumerate(convention.bands.items()):
            columns = [] if is_vector else sample.namesakes(pattern.replace("{}", word))
            if not elements and (not columns or sample.width(columns[0])):
                continue
            markers = [marker.split("+") for marker in convention.markers.replace("{}", word).split()]
            if markers and not any(all(map(sample.namesakes, together)) for together in markers):
                continue
            reading = Reading(
                band,
                elements[number] if elements else Place(columns[0]),
                convention.unit,
                convention.system,
                convention.origin,
                aperture=convention.aperture,
                dereddened=convention.dereddened,
                is_loose=convention.is_loose,
                is_stated=convention.origin == "unit in the name",
                rivals=tuple(columns[1:]),
            )
            yield with_companions(reading, sample, convention.errors.replace("{}", word).split())


def with_companions(reading: Reading, sample: Sample, special_errors: Iterable[str] = ()) -> Reading:
    """Add the error or inverse-variance column that goes with a value, and its column of limit marks."""
    column, element = reading.value

    def find(names: Iterable[str]) -> str | None:
        found = next(filter(None, map(sample.namesakes, names)), [])
        found = [name for name in found if sample.width(name) == sample.width(column)]
        # e_gmag, and not Gaia's e_Gmag.
        return max(found, key=lambda name: column in name, default=None)

    inverse = find(companion_names(column, IVAR_NAMES))
    errors = [*companion_names(column, ERROR_NAMES), *special_errors]
    if "mpro" in simplify(column):  # as a join leaves them: w1mpro_x and w1sigmpro_x
        errors.append(simplify(column).replace("mpro", "sigmpro"))
    if error := inverse or find(errors):
        reading = replace(reading, error=Place(error, element), is_ivar=inverse is not None)
    if element is None:
        reading = replace(reading, limit=find(pattern.format(column) for pattern in LIMIT_NAMES))
    return reading


def companion_names(column: str, patterns: tuple[str, ...]) -> list[str]:
    name = simplify(column)
    names = [pattern.format(name) for pattern in patterns]
    for kind in ("mag", "flux"):
        if kind in name:
            names += [name.replace(kind, pattern.format(kind), 1) for pattern in patterns]
    return names
