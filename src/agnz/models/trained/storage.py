"""The model file: a NumPy .npz archive of a JSON header and plain arrays. It holds no pickle."""

import json
import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError

import numpy as np

import agnz
from agnz.core.errors import AgnzError
from agnz.core.files import PathLike, atomic_path
from agnz.models.base import Model
from agnz.models.trained.layouts import LAYOUTS, Arrays

FORMAT, FORMAT_VERSION = "agnz-model", 1
MAX_BYTES = 1 << 30


def write_model(model: Model, path: PathLike, *, overwrite: bool = False) -> None:
    kind = next(kind for kind, layout in LAYOUTS.items() if isinstance(model, layout.model_type))
    header, arrays = LAYOUTS[kind].pack(model)
    header = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "agnz_version": agnz.__version__,
        "kind": kind,
        **header,
    }
    text = np.frombuffer(json.dumps(header, indent=1).encode(), np.uint8)
    with atomic_path(path, overwrite=overwrite) as draft, draft.open("wb") as file:
        np.savez_compressed(file, header=text, **arrays)  # type: ignore[arg-type]


def read_model(path: PathLike) -> Model:
    """A model from its file, every part of which is checked."""
    with Path(path).open("rb") as file:
        if file.read(4) != b"PK\x03\x04":
            raise AgnzError(f"{path} is not an agnz model file; `agnz train` writes those")
    try:
        arrays = _read_arrays(path)
        header = json.loads(arrays.pop("header").tobytes()) if "header" in arrays else None
        if not isinstance(header, dict) or header.get("format") != FORMAT:
            raise AgnzError("it is an archive, but no agnz model; `agnz train` writes those")
        if header["format_version"] > FORMAT_VERSION:
            raise AgnzError(
                f"it is in format {header['format_version']}, from a newer agnz; this one reads up to "
                f"format {FORMAT_VERSION}. Upgrade agnz"
            )
        return LAYOUTS[header["kind"]].unpack(header, arrays)
    except AgnzError as error:
        raise AgnzError(f"cannot use the model file {path}: {error}") from None
    except _DAMAGE as error:
        raise AgnzError(
            f"the model file {path} is truncated or damaged ({type(error).__name__}: {error})"
        ) from None


# What zipfile, NumPy, JSON and a header of the wrong shape raise.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    TokenError,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    MemoryError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


def _read_arrays(path: PathLike) -> Arrays:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise AgnzError(f"it unpacks to over {MAX_BYTES >> 20} MB, the limit for a model")
        if "header.npy" not in archive.namelist():
            return {}
        return {
            name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name), allow_pickle=False)
            for name in archive.namelist()
        }
