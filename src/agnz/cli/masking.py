"""The mask options that `match` and `mask` share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from agnz.core.errors import AgnzError

if TYPE_CHECKING:
    from agnz.crossmatch import Mask

RaColumn = Annotated[
    str | None, typer.Option("--ra", metavar="COLUMN", help="Right ascension, if it is not recognised.")
]
DecColumn = Annotated[str | None, typer.Option("--dec", metavar="COLUMN", help="Declination, likewise.")]
MaskInside = Annotated[
    list[str] | None,
    typer.Option(
        "--mask",
        metavar="[NAME=]FILE",
        help="Flag rows inside a MOC, a HEALPix map's non-zero pixels, or a table of circles. Repeatable.",
    ),
]
MaskOutside = Annotated[
    list[str] | None,
    typer.Option("--mask-outside", metavar="[NAME=]FILE", help="Flag rows outside a footprint. Repeatable."),
]
MaskRadius = Annotated[
    float | None, typer.Option("--mask-radius", metavar="ARCSEC", help="For circles with no radius column.")
]
MaskFrame = Annotated[
    str | None,
    typer.Option("--mask-frame", metavar="icrs|galactic", help="For HEALPix maps with no COORDSYS."),
]


def _name_and_path(entry: str) -> tuple[str, str]:
    if "=" not in entry or Path(entry).exists():
        return "", entry
    name, _, path = entry.partition("=")
    return name.strip(), path


def mask_paths(inside: list[str] | None, outside: list[str] | None) -> list[str]:
    return [_name_and_path(entry)[1] for entry in [*(inside or []), *(outside or [])]]


def load_masks(
    inside: list[str] | None, outside: list[str] | None, radius: float | None, frame: str | None
) -> dict[str, Mask]:
    """The masks by the name of their column, which is the file's own unless one is given."""
    from agnz.crossmatch import read_mask

    masks: dict[str, Mask] = {}
    for entries, is_footprint in (inside, False), (outside, True):
        for entry in entries or []:
            name, path = _name_and_path(entry)
            name = name or ("outside_" if is_footprint else "") + Path(path).name.partition(".")[0]
            if name.lower() in map(str.lower, masks):
                raise AgnzError(f"two masks are called {name}; name each, as in --mask bad_field={path}")
            masks[name] = read_mask(path, outside=is_footprint, radius=radius, frame=frame)
    return masks
