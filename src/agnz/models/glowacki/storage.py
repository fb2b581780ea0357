"""Fitted parts, which are nested dataclasses of arrays, in one NumPy archive."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from agnz.core.errors import AgnzError
from agnz.core.files import PathLike, atomic_path

FORMAT_VERSION = 1
SHIPPED = Path(__file__).with_name("fitted.npz")

Part = TypeVar("Part")


def arrays_of(part: Any, prefix: str | None = None) -> dict[str, Any]:
    """Every array of a part, under a dotted name that starts with its type's."""
    if not is_dataclass(part):
        return {str(prefix): part}
    prefix = prefix or type(part).__name__
    nested = (arrays_of(getattr(part, field.name), f"{prefix}.{field.name}") for field in fields(part))
    return {name: array for arrays in nested for name, array in arrays.items()}


def _rebuild(kind: Any, prefix: str, arrays: Mapping[str, Any]) -> Any:
    if prefix in arrays:
        return arrays[prefix]
    return kind(*(_rebuild(field.type, f"{prefix}.{field.name}", arrays) for field in fields(kind)))


def write_parts(parts: Iterable[Any], path: PathLike = SHIPPED) -> None:
    arrays = {name: array for part in parts for name, array in arrays_of(part).items()}
    with atomic_path(path, overwrite=True) as draft, draft.open("wb") as file:
        np.savez_compressed(file, format_version=FORMAT_VERSION, **arrays)


def read_part[Part](kind: type[Part], path: PathLike = SHIPPED) -> Part:
    with np.load(path) as arrays:
        if arrays["format_version"] > FORMAT_VERSION:
            raise AgnzError(f"{path} was written by a newer agnz; upgrade to read it")
        return _rebuild(kind, kind.__name__, arrays)
