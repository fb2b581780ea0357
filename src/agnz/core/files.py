"""Files that appear whole or not at all."""

import glob
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from agnz.core.errors import AgnzError, option

PathLike = str | os.PathLike[str]


def check_writable(path: PathLike, *, overwrite: bool) -> None:
    """Refuse a destination early, before any long computation."""
    target = Path(path)
    if target.is_dir():
        raise AgnzError(f"{target} is a directory; give a file name")
    if target.exists() and not overwrite:
        raise AgnzError(f"{target} exists; add {option('overwrite', True)} to replace it")
    if not target.parent.is_dir():
        raise AgnzError(f"cannot write {target}: the directory {target.parent} does not exist")


def check_distinct(inputs: Iterable[PathLike | None], outputs: Iterable[PathLike | None]) -> None:
    """Refuse outputs that are, or hold, an input or one another, under any name and even with --overwrite."""
    taken = {Path(path).resolve(): "an input" for path in inputs if path and Path(path).exists()}
    for output in outputs:
        if output is None or output == "-":
            continue
        target = Path(output).resolve()
        for other, role in taken.items():
            same_file = target.is_file() and other.is_file() and target.samefile(other)
            if same_file or other.is_relative_to(target) or target.is_relative_to(other):
                relation = "is" if same_file or other == target else "overlaps"
                raise AgnzError(f"{output} {relation} {role} of this run ({other}); write somewhere else")
        taken[target] = "another output"


@contextmanager
def held_lock(path: Path) -> Iterator[bool]:
    """Whether this lock file was free, and is now held. The system frees it if the process is killed."""
    import filelock

    lock = filelock.FileLock(path, blocking=False, thread_local=False)
    with suppress(filelock.Timeout):
        lock.acquire()
    try:
        yield lock.is_locked
    finally:
        if lock.is_locked:
            with suppress(OSError):  # Windows will not remove an open file; filelock does so on release
                path.unlink()
            lock.release()


@contextmanager
def atomic_path(path: PathLike, *, overwrite: bool) -> Iterator[Path]:
    """A hidden name beside `path` to write to, renamed on success and removed on any failure.

    Each draft has a lock, by which a later run tells a killed run's draft from a live one, and clears it.
    """
    check_writable(path, overwrite=overwrite)
    target, name = Path(path).resolve(), Path(path).name
    if target.exists() and not target.is_file():
        raise AgnzError(f"{path} is not a regular file, so it cannot be replaced")
    for other in target.parent.glob(f".partial-{'[0-9a-f]' * 8}-{glob.escape(name)}"):
        with suppress(OSError), held_lock(_lock_of(other)) as is_abandoned:
            if is_abandoned:
                other.unlink()
    draft = target.with_name(f".partial-{secrets.token_hex(4)}-{name}")
    with held_lock(_lock_of(draft)):
        try:
            yield draft
            check_writable(path, overwrite=overwrite)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def _lock_of(draft: Path) -> Path:
    return draft.with_name(f".partial-{draft.name.split('-')[1]}.lock")


def cache_directory(collection: str) -> Path:
    """Where a collection is downloaded to: under AGNZ_CACHE, or else the user's cache."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("AGNZ_CACHE") or user_cache_path("agnz")).expanduser() / collection
