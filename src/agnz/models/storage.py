"""The model file: a NumPy .npz archive of a JSON header and plain arrays. It holds no pickle."""

import hashlib
import json
import zipfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

import agnz
from agnz.core.arrays import Floats, Ints
from agnz.core.errors import AgnzError
from agnz.core.files import PathLike, atomic_path
from agnz.mixture import MAX_COMPONENTS, Mixture

Header = dict[str, Any]
Arrays = dict[str, np.ndarray]
MAX_BANDS, MAX_CLASSES = 96, 32


def check(holds: Any, what: str) -> None:
    if not holds:
        raise AgnzError(f"{what} invalid")


def finite_array(array: np.ndarray, what: str, *shape: int) -> Floats:
    check(array.shape == shape and np.isfinite(array).all(), f"its {what} are")
    return array.astype(np.float64)


def rising_array(array: np.ndarray, what: str) -> Floats:
    check(len(array) and (np.diff(array) > 0).all(), f"its {what} are")
    return finite_array(array, what, len(array))


def pack_mixture(mixture: Mixture, prefix: str = "", *, compact: bool = False) -> Arrays:
    """`compact` rounds the covariances' Cholesky factors to single precision, in a quarter of the space."""
    arrays = {"log_weights": mixture.log_weights, "means": mixture.means}
    if compact:
        lower = np.tri(mixture.dims, dtype=bool)
        arrays["roots"] = np.linalg.cholesky(mixture.covariances)[:, lower].astype(np.float32)
    else:
        arrays["covariances"] = mixture.covariances
    return {prefix + name: array for name, array in arrays.items()}


def unpack_mixture(arrays: Arrays, dims: int, prefix: str = "", *, bins: int = 1) -> Mixture:
    k = len(arrays[prefix + "means"])
    if not 0 < k <= bins * MAX_COMPONENTS:
        raise AgnzError(f"it has {k // bins} components; the limit is {MAX_COMPONENTS}")
    log_weights = finite_array(arrays[prefix + "log_weights"], "weights", k)
    means = finite_array(arrays[prefix + "means"], "means", k, dims)
    if prefix + "roots" in arrays:
        lower, roots = np.tri(dims, dtype=bool), np.zeros((k, dims, dims))
        roots[:, lower] = finite_array(arrays[prefix + "roots"], "covariances", k, int(lower.sum()))
        check(np.diagonal(roots, axis1=1, axis2=2).min() > 0, "its covariances are")
        return Mixture(log_weights, means, roots @ roots.swapaxes(1, 2))
    mixture = Mixture(
        log_weights, means, finite_array(arrays[prefix + "covariances"], "covariances", k, dims, dims)
    )
    is_symmetric = np.allclose(mixture.covariances, mixture.covariances.swapaxes(1, 2))
    check(is_symmetric and mixture.is_positive_definite(), "its covariances are")
    return mixture


def digest_of(mixtures: Sequence[Mixture], arrays: Sequence[Floats | Ints], settings: Any = None) -> str:
    digest = hashlib.sha256(repr(settings).encode())
    for mixture in mixtures:
        arrays = [*arrays, mixture.log_weights, mixture.means, mixture.covariances]
    for array in arrays:
        digest.update(array.tobytes())
    return digest.hexdigest()[:16]


FORMAT, FORMAT_VERSION = "agnz-model", 2
MAX_BYTES = 1 << 30


def write_archive(
    path: PathLike, kind: str, header: Header, arrays: Arrays, *, overwrite: bool = False
) -> None:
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


def read_archive[Stored](path: PathLike, unpack: Callable[[Header, Arrays], Stored]) -> Stored:
    """What `unpack` makes of a file. Its complaints, and any sign of damage, name the file."""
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
        return unpack(header, arrays)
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
