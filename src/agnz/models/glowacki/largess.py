"""The training sample: the radio AGN of LARGESS (Ching et al. 2017) that have WISE photometry."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from agnz.core.arrays import Bools, Floats, Ints
from agnz.core.columns import floats
from agnz.core.errors import AgnzError
from agnz.core.files import PathLike

CLASSES = ("lerg", "herg", "qso")
FEWEST_PER_CLASS = 10

_CLASS_OF_LABEL = {"lerg": 0, "herg": 1, "qso": 2, "aeb": 2}
_AUTHORS_NAMES = {
    "ra": "RA",
    "z_spec": "Z",
    "spec_class": "BESTCLASS",
    "radio_flux_mjy": "FIRST_TOTINTFLUX",
    **{f"w{band}mpro": f"W{band}" for band in "1234"},
}


@dataclass(frozen=True)
class Largess:
    """n sources. Index it with a mask or indices for a subset, such as the folds to fit on.

    Attributes:
        magnitudes: (n, 4), W1 to W4 in Vega, upper limits included. The authors' filler is 0.
        class_index: into `CLASSES`.
        flux_mjy: at 1.4 GHz; the larger of FIRST's and NVSS's.
    """

    ra: Floats
    z: Floats
    class_index: Ints
    magnitudes: Floats
    flux_mjy: Floats

    @classmethod
    def from_table(cls, table: pa.Table) -> Largess:
        """From the authors' columns, or ra, z_spec, spec_class, radio_flux_mjy and w1mpro to w4mpro.

        Rows of other classes, such as SF, and rows with no redshift, W1 or W2 are left out.
        """

        def column(name: str) -> pa.ChunkedArray:
            for spelling in (name, _AUTHORS_NAMES[name]):
                if spelling in table.column_names:
                    return table[spelling]
            raise AgnzError(
                f"this is not the LARGESS table: it has no column {_AUTHORS_NAMES[name]} or {name}"
            )

        labels = [_CLASS_OF_LABEL.get(str(label).lower(), -1) for label in column("spec_class").to_pylist()]
        magnitudes = np.column_stack([floats(column(f"w{band}mpro")) for band in "1234"])
        flux = floats(column("radio_flux_mjy"))
        if "NVSS_TOTINTFLUX" in table.column_names:
            flux = np.fmax(flux, floats(table["NVSS_TOTINTFLUX"]))
        z = floats(column("z_spec"))
        sample = cls(floats(column("ra")), z, np.array(labels, int), np.nan_to_num(magnitudes), flux)
        return sample[(sample.class_index >= 0) & (z > 0) & np.all(sample.magnitudes[:, :2] > 0, axis=1)]

    def __len__(self) -> int:
        return len(self.z)

    def __getitem__(self, rows: Any) -> Largess:
        return Largess(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def has_w3(self) -> Bools:
        return self.magnitudes[:, 2] > 0

    def by_class(self) -> list[Largess]:
        """One subset for each of `CLASSES`, each large enough to fit."""
        subsets = [self[self.class_index == index] for index in range(len(CLASSES))]
        for name, subset in zip(CLASSES, subsets, strict=True):
            if len(subset) < FEWEST_PER_CLASS:
                raise AgnzError(
                    f"only {len(subset)} training {name.upper()}s are left, and a fit needs "
                    f"{FEWEST_PER_CLASS}; lower the flux cut, or give more rows"
                )
        return subsets


def read_largess(path: PathLike | None = None) -> Largess:
    """The authors' jhyc_wise_spec.txt, or a converted copy: at `path`, or where `agnz fetch` put it."""
    from pyarrow import csv

    from agnz.catalogue import as_arrow
    from agnz.models.downloads import largess_path

    file = largess_path(path)
    if file.suffix != ".txt":
        return Largess.from_table(as_arrow(file))
    # The authors' header names two columns NAME, which a catalogue may not.
    try:
        return Largess.from_table(csv.read_csv(file, parse_options=csv.ParseOptions(delimiter=" ")))
    except pa.ArrowInvalid:
        raise AgnzError(f"{file} is not the LARGESS table, or is cut short; `agnz fetch` gets it") from None


# The method's magnitude bins.
BRIGHTEST, FAINTEST = 8.0, 18.0
PER_MAGNITUDE = 15
N_BINS = 150
CENTRES = BRIGHTEST + np.arange(N_BINS) / PER_MAGNITUDE


def bin_of(magnitudes: Floats) -> Ints:
    """The nearest bin to each finite magnitude."""
    return np.floor(np.clip((magnitudes - BRIGHTEST) * PER_MAGNITUDE + 0.5, 0, N_BINS - 1)).astype(np.int64)


VARIABLES = ("z", "w1", "w2", "w3", "w4")


class PrincipalComponents(NamedTuple):
    """Decreasing `eigenvalues` (5,), which sum to 5, and a row of `loadings` on `VARIABLES` for each."""

    eigenvalues: Floats
    loadings: Floats


def _correlation_matrix(sample: Largess) -> Floats:
    """Like the paper, over every row, even the six of LARGESS that hold the filler 0 in W3 or W4."""
    return np.corrcoef(sample.z, sample.magnitudes.T)


def correlations(sample: Largess) -> dict[str, float]:
    """Pearson's coefficient between redshift and each band's magnitude (section 2.1 of the paper)."""
    return dict(zip(VARIABLES[1:], _correlation_matrix(sample)[0, 1:].tolist(), strict=True))


def principal_components(sample: Largess) -> PrincipalComponents:
    """Table 3 of the paper. Each component's sign makes its redshift loading negative."""
    eigenvalues, vectors = np.linalg.eigh(_correlation_matrix(sample))
    return PrincipalComponents(eigenvalues[::-1], (vectors * np.where(vectors[0] > 0, -1, 1)).T[::-1])
