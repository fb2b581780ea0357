"""The columns of the quasar catalogue of DiPompeo et al. (2015, section 3.3), under its own names."""

import numpy as np

from agnz.analysis.block import Block
from agnz.analysis.run import Run
from agnz.core.arrays import Ints
from agnz.core.errors import AgnzError
from agnz.models.base import Column

CATALOGUE_THRESHOLD = 0.2
_OTHER_PEAKS = 6
_RANGES = {"lowz": "z < 2.2", "midz": "2.2 < z < 3.5", "hiz": "z > 3.5"}


def check_quasar_model(run: Run) -> None:
    if run.redshift_class != "qso" or "star" not in run.classes:
        raise AgnzError(f"the quasar catalogue needs a model such as quasar or xdqsoz, not {run.name}")
    run.require_pdf("the quasar catalogue")


def catalogue_columns(block: Block, rows: Ints) -> dict[str, Column]:
    pdf, quasar = block.require_pdf()[rows], block.floats("p_qso")[rows]
    columns: dict[str, tuple[np.ndarray, str]] = {
        "pqso": (quasar, "Probability of being a quasar"),
        "pstar": (block.floats("p_star")[rows], "Probability of being a star"),
    }
    shares = pdf.bin_probabilities([-np.inf, 2.2, 3.5, np.inf]).T
    for (name, words), share in zip(_RANGES.items(), shares, strict=True):
        columns[f"pqso{name}"] = (quasar * share, f"Probability of being a quasar at {words}")
    peaks = pdf.peaks(max_peaks=1 + _OTHER_PEAKS)
    columns["npeaks"] = (peaks.count, "Runs of redshift in which p(z) exceeds a uniform density")
    columns["peakz"] = (peaks.z_peak, "Redshift at which p(z) is highest")
    columns["peakprob"] = (peaks.probability[:, 0], "Probability in the likeliest peak")
    columns["peakfwhm"] = (peaks.fwhm[:, 0], "Full width at half maximum of the likeliest peak")
    for name, values in (("z", peaks.z), ("prob", peaks.probability), ("fwhm", peaks.fwhm)):
        columns[f"other{name}"] = (
            values[:, 1:],
            f"As peak{name}, for up to six other peaks; NaN past the last",
        )
    return {name: (values, None, text) for name, (values, text) in columns.items()}
