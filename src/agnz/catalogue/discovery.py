"""From what the user typed to a list of files."""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path

from agnz.catalogue.formats import named_format
from agnz.core.errors import AgnzError
from agnz.core.files import PathLike


def find_files(places: Iterable[PathLike], format: str | None) -> list[Path]:
    """Files in the order given, with each directory and wildcard expanded in natural order."""
    files: list[Path] = []
    for place in places:
        path = Path(place).expanduser()
        if path.is_dir():
            files += _catalogue_in(path, format)
        elif path.exists():
            files.append(path)
        elif found := glob.glob(str(path)):  # noqa: PTH207
            files += find_files(sorted(map(Path, found), key=_natural_order), format)
        else:
            raise AgnzError(f"{place} does not exist")
    if not files:
        raise AgnzError("no input file was given")
    return files


def _natural_order(path: PathLike) -> list[str | int]:
    """So that part-2 comes before part-10."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d+)", str(path)))]


def _catalogue_in(directory: Path, format: str | None) -> list[Path]:
    if (directory / "dataset").is_dir() and any(directory.glob("*properties")):
        directory /= "dataset"  # a HATS catalogue, whose top level holds only its index
    by_format: dict[str | None, list[Path]] = {}
    for folder, folders, names in os.walk(directory):
        folders[:] = [name for name in folders if not name.startswith((".", "_"))]
        for name in names:
            if not name.startswith((".", "_")) and not name.lower().startswith("readme"):
                by_format.setdefault(named_format(name), []).append(Path(folder, name))
    found = [name for name in by_format if name is not None and format in (None, name)]
    if not found:
        raise AgnzError(f"{directory} holds no {format or 'catalogue'} files")
    if len(found) > 1:
        raise AgnzError(
            f"{directory} holds files of several formats ({', '.join(sorted(found))}); "
            f"name the ones to read, as in {directory}/*{by_format[found[0]][0].suffix}"
        )
    return sorted(by_format[found[0]], key=_natural_order)
