"""A run in parts: each appears whole or not at all, so a killed run carries on where it stopped."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from agnz.core.errors import AgnzError, option
from agnz.core.files import atomic_path, held_lock

MANIFEST_FORMAT = 1
# Table readers pass over names that begin with an underscore.
MANIFEST_NAME = "_agnz_run.json"
_PART_NAME = re.compile(r"part-\d{6,}\.\w+")


@dataclass(frozen=True)
class Manifest:
    """A directory's record of its run. `run` holds everything that the content of the parts depends on."""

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
            raise AgnzError(f"{path} is damaged; run again with {option('overwrite', True)}") from None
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
            changed = [_worded(key) for key in self.run if self.run[key] != earlier.run.get(key)]
            raise AgnzError(
                f"cannot resume the run in {folder}, because these changed: {', '.join(changed)}; "
                f"restore them, give another directory, or start again with {option('overwrite', True)}"
            )


def _worded(key: str) -> str:
    return key if " " in key else option(key)


@contextmanager
def claimed(manifests: dict[Path, Manifest], *, overwrite: bool) -> Iterator[None]:
    """Make the directories this run's alone, clearing away what a killed run was writing."""
    for folder, manifest in manifests.items():
        manifest.check(folder, overwrite=overwrite)
    with ExitStack() as locks:
        for folder in manifests:
            folder.mkdir(exist_ok=True)
            if not locks.enter_context(held_lock(folder / ".agnz_run.lock")):
                raise AgnzError(f"another run is writing to {folder}; wait for it to end, or stop it")
        for folder, manifest in manifests.items():
            manifest.check(folder, overwrite=overwrite)  # a run may have ended since
            _remove_drafts(folder)
            for path in folder.iterdir():
                if overwrite and _PART_NAME.fullmatch(path.name):
                    path.unlink()
            with atomic_path(folder / MANIFEST_NAME, overwrite=True) as draft:
                draft.write_text(json.dumps(asdict(manifest), indent=1))
        yield
        # A worker that died leaves a draft of the part that another then wrote.
        for folder in manifests:
            _remove_drafts(folder)


def _remove_drafts(folder: Path) -> None:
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
