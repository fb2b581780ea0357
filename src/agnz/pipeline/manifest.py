"""The record, in a directory of parts, of which run they belong to and whether it finished."""

import json
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from agnz.core.errors import AgnzError
from agnz.core.files import atomic_path

MANIFEST_FORMAT = 1
# Table readers pass over names that begin with an underscore.
MANIFEST_NAME = "_agnz_run.json"
_PART_NAME = re.compile(r"part-\d{6,}\.\w+")


@dataclass(frozen=True)
class Manifest:
    """`run` holds everything that the content of the parts depends on."""

    run: dict[str, Any]
    n_parts: int
    suffix: str
    format: int = MANIFEST_FORMAT

    def part(self, folder: Path, index: int) -> Path:
        return folder / f"part-{index:06d}{self.suffix}"

    @staticmethod
    def read(folder: Path) -> Manifest | None:
        path = folder / MANIFEST_NAME
        if not path.exists():
            return None
        try:
            record = json.loads(path.read_bytes())
            if record["format"] <= MANIFEST_FORMAT:
                return Manifest(dict(record["run"]), int(record["n_parts"]), str(record["suffix"]))
        except ValueError, KeyError, TypeError:
            raise AgnzError(f"{path} is damaged; run again with --overwrite") from None
        raise AgnzError(f"{folder} was written by a newer agnz; upgrade to use it")

    def check(self, folder: Path, *, overwrite: bool) -> None:
        """Refuse a directory that holds anything but this run, or with `overwrite`, an earlier run."""
        if not folder.exists():
            if not folder.parent.is_dir():
                raise AgnzError(f"cannot write {folder}: the directory {folder.parent} does not exist")
        elif not folder.is_dir():
            raise AgnzError(f"{folder} is a file, but a run in parts writes a directory; give another name")
        elif not (folder / MANIFEST_NAME).exists():
            if any(not path.name.startswith(".") for path in folder.iterdir()):
                raise AgnzError(
                    f"{folder} holds other files; give a file's name, or a new or empty directory"
                )
        elif not overwrite and (earlier := Manifest.read(folder)) and earlier.run != self.run:
            changed = [key for key in self.run if self.run[key] != earlier.run.get(key)]
            raise AgnzError(
                f"cannot resume the run in {folder}, because these changed: {', '.join(changed)}; "
                "restore them, give another directory, or start again with --overwrite"
            )

    def claim(self, folder: Path, *, overwrite: bool) -> None:
        """Make a checked directory this run's, clearing away what a killed run was writing."""
        folder.mkdir(exist_ok=True)
        remove_drafts(folder)
        for path in folder.iterdir():
            if overwrite and _PART_NAME.fullmatch(path.name):
                path.unlink()
        with atomic_path(folder / MANIFEST_NAME, overwrite=True) as draft:
            draft.write_text(json.dumps(asdict(self), indent=1))


def remove_drafts(folder: Path) -> None:
    for path in folder.glob(".partial-*"):
        path.unlink(missing_ok=True)


def require_finished(paths: Iterable[Path]) -> None:
    """Refuse the parts of an unfinished run, which would pass for the whole catalogue."""
    for folder in {path.parent for path in paths if _PART_NAME.fullmatch(path.name)}:
        if manifest := Manifest.read(folder):
            done = sum(manifest.part(folder, index).exists() for index in range(manifest.n_parts))
            if done < manifest.n_parts:
                raise AgnzError(
                    f"{folder} holds {done:,} of its {manifest.n_parts:,} parts; "
                    "repeat the `agnz predict` command to finish it"
                )
