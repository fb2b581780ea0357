"""Files that appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from agnz.core.errors import AgnzError

PathLike = str | os.PathLike[str]


def check_writable(path: PathLike, *, overwrite: bool) -> None:
    """Refuse a destination early, before any long computation."""
    target = Path(path)
    if target.is_dir():
        raise AgnzError(f"{target} is a directory; give a file name")
    if target.exists() and not overwrite:
        raise AgnzError(f"{target} exists; add --overwrite (overwrite=True in Python) to replace it")
    if not target.parent.is_dir():
        raise AgnzError(f"cannot write {target}: the directory {target.parent} does not exist")


@contextmanager
def atomic_path(path: PathLike, *, overwrite: bool) -> Iterator[Path]:
    """A hidden name beside `path` to write to, renamed on success and removed on any failure."""
    check_writable(path, overwrite=overwrite)
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise AgnzError(f"{path} is not a regular file, so it cannot be replaced")
    draft = target.with_name(f".partial-{secrets.token_hex(4)}-{Path(path).name}")
    try:
        yield draft
        check_writable(path, overwrite=overwrite)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def cache_directory(collection: str) -> Path:
    """Where a collection is downloaded to: under AGNZ_CACHE, or else the user's cache."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("AGNZ_CACHE") or user_cache_path("agnz")).expanduser() / collection
