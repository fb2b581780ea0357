"""The authors' files: github.com/xdqso/xdqso, folder data/."""

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from pathlib import Path

import numpy as np

from agnz.core.arrays import Floats
from agnz.core.errors import AgnzError
from agnz.core.files import PathLike, cache_directory
from agnz.mixture import Mixture
from agnz.models.xdqso.densities import BIN_CENTRES, N_BINS, SURVEYS, Fit, NumberCounts
from agnz.models.xdqso.model import XDQSO
from agnz.photometry import SDSS

_STEMS = {
    "star": "xdqso_relflux_fits_star",
    "qso": "xdqsoz_relflux_fits",
    "qso_lowz": "xdqso_relflux_fits_qsolowz",
    "qso_midz": "xdqso_relflux_fits_qsomidz",
    "qso_highz": "xdqso_relflux_fits_qsohiz",
}
_COUNTS = {
    "star": "dNdi_everything_coadd_1.4.prt",
    "qso_lowz": "dNdi_zmin_0.30_zmax_2.20_HRH07.prt",
    "qso_midz": "dNdi_zmin_2.20_zmax_3.50_HRH07.prt",
    "qso_highz": "dNdi_zmin_3.50_zmax_6.00_HRH07.prt",
}
_BROAD_CLASSES = ("qso_lowz", "qso_midz", "qso_highz")
_MODELS = {
    "xdqsoz": ("DiPompeo et al. 2015 as published: P(quasar) and p(z) for point sources", ("qso", "star")),
    "xdqso": (
        "DiPompeo et al. 2015 as published: stars, and quasars in three bins",
        (*_BROAD_CLASSES, "star"),
    ),
}
_REMEDY = "run `agnz fetch xdqso`, or set XDQSODATA to the data/ folder of github.com/xdqso/xdqso"


def data_directory(directory: PathLike | None = None) -> Path:
    """`directory`, else XDQSODATA, else the download cache."""
    return Path(directory or os.environ.get("XDQSODATA") or cache_directory("xdqso")).expanduser().absolute()


def load(name: str, *, directory: PathLike | None = None) -> XDQSO:
    """The model "xdqsoz" or "xdqso". A file of mixtures is read when a row first needs it."""
    folder, (description, classes) = data_directory(directory), _MODELS[name]
    fits, sizes = [], []
    for surveys in (chosen for count in range(4) for chosen in combinations(SURVEYS, count)):
        paths = {kind: folder / f"{'_'.join((_STEMS[kind], *surveys))}.fits" for kind in classes}
        if all(path.is_file() for path in paths.values()):
            bands = (*SDSS, *(band for survey in surveys for band in SURVEYS[survey]))
            fits.append(Fit(bands, _FilesOfMixtures(paths, len(bands))))
            sizes += [path.stat().st_size for path in paths.values()]
    if not fits:
        raise AgnzError(f"{name} needs its authors' files, and {folder} does not have them; {_REMEDY}")
    counts = {kind: read_counts(kind, folder) for kind in classes}
    every_band = (*SDSS, *(band for members in SURVEYS.values() for band in members))
    source = {"combinations": len(fits), "bytes": sum(sizes)}
    return XDQSO(name, description, fits, counts, source=source, bands=every_band)


class _FilesOfMixtures(Mapping[str, Sequence[Mixture]]):
    """Each class's mixtures, read on first use."""

    def __init__(self, paths: dict[str, Path], n_bands: int) -> None:
        self._paths, self._n_bands = paths, n_bands
        self._read: dict[str, list[Mixture]] = {}

    def __getitem__(self, name: str) -> list[Mixture]:
        if name not in self._read:
            self._read[name] = read_mixtures(self._paths[name], self._n_bands - (name != "qso"))
        return self._read[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)


def _damaged(path: Path) -> AgnzError:
    return AgnzError(f"{path} is missing, damaged or not the authors' file; {_REMEDY}")


def read_mixtures(path: Path, dims: int) -> list[Mixture]:
    """The mixture of each bin, from a file with an extension for each."""
    from astropy.io import fits

    try:
        # The extensions are alike, so the first one's layout reads them all, 20 times faster than in turn.
        with path.open("rb") as file:
            fits.Header.fromfile(file)
            first = file.tell()
            header = fits.Header.fromfile(file)
            start = file.tell()
        columns = range(1, header["TFIELDS"] + 1)
        row = np.dtype(
            [(header[f"TTYPE{k}"].upper(), ">f8", (int(header[f"TFORM{k}"][:-1] or 1),)) for k in columns]
        )
        content = path.read_bytes()
        stride = start - first + -(-row.itemsize // 2880) * 2880
        if row.itemsize != header["NAXIS1"] or len(content) != first + N_BINS * stride:
            raise _damaged(path)
        rows = np.ndarray(N_BINS, row, content, start, (stride,))
        weights, means = rows["XAMP"], rows["XMEAN"].reshape(N_BINS, -1, dims)
        covariances = rows["XCOVAR"].reshape(*weights.shape, dims, dims)
        is_finite = all(np.isfinite(part).all() for part in (weights, means, covariances))
        if not is_finite or weights.min() < 0 or not np.allclose(weights.sum(axis=1), 1, atol=1e-3):
            raise _damaged(path)
        return [Mixture.from_weights(*parts) for parts in zip(weights, means, covariances, strict=True)]
    except OSError, EOFError, KeyError, TypeError, ValueError:
        raise _damaged(path) from None


def read_counts(name: str, directory: PathLike | None = None) -> NumberCounts:
    """A class's counts. Those of quasars fall off at i = 21.9, as the stars' training set does."""
    if name == "qso":
        parts = [read_counts(part, directory) for part in _BROAD_CLASSES]
        return NumberCounts(parts[0].i, np.sum([part.density for part in parts], axis=0))
    path = data_directory(directory) / _COUNTS[name]
    try:
        i, density = np.array(path.read_text().split("\n", 1)[1].split(), float).reshape(201, 2).T
    except OSError, IndexError, ValueError:
        raise _damaged(path) from None
    return NumberCounts(i, density if name == "star" else density / (1 + np.exp((i - 21.9) / 0.2)))


def read_redshift_priors(directory: PathLike | None = None) -> tuple[Floats, Floats]:
    """z (521,), and the dN/dz (47, 521) of the Hopkins et al. 2007 luminosity function in each bin of i."""
    from astropy.io import fits

    tables = []
    for centre in BIN_CENTRES:
        path = (
            data_directory(directory) / "zprior" / f"dndz_HRH07_{centre - 0.1:.1f}_i_{centre + 0.1:.1f}.fits"
        )
        try:
            tables.append(fits.getdata(path, 1, memmap=False)[0])
        except OSError, IndexError, TypeError, ValueError:
            raise _damaged(path) from None
    return np.array(tables[0]["Z"], float), np.array([table["DNDZ"] for table in tables], float)
