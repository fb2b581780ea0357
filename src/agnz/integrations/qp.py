"""qp: a prediction as an ensemble in memory. Files for qp need no qp: see `agnz.pipeline.write_pdf`."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from agnz.core.columns import values
from agnz.core.errors import AgnzError, require
from agnz.models import Prediction
from agnz.pipeline.pdf_files import density_on_grid, redshift_grid, row_summaries


def to_ensemble(prediction: Prediction, grid: ArrayLike | None = None) -> Any:
    """An "interp" `qp.Ensemble` on `grid`, or on that of a `--pdf` file. A row with no p(z) is NaN.

    `ancil` holds `zmode`, `z_median`, `quality_flags` and the class probabilities. qp renormalises each row
    on the grid, so `p_in_grid` there records the probability that lay on it.
    """
    qp, pdf = require("qp", "qp"), prediction.pdf
    if pdf is None:
        raise AgnzError("this prediction has no p(z); use a model that gives one, such as xdqsoz or quasar")
    z = redshift_grid((pdf.z_min, pdf.z_max), None) if grid is None else np.asarray(grid, float)
    if z.ndim != 1 or len(z) < 2 or not np.all(np.diff(z) > 0):
        raise AgnzError("the grid must be two or more redshifts in increasing order")
    ancil = {name: values(column).copy() for name, column in row_summaries(prediction).items()}
    ancil["p_in_grid"] = pdf.probability(z[0], z[-1])
    density = density_on_grid(pdf, z)
    density[~density.any(axis=1)] = np.nan
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "There are non-finite values")
        return qp.Ensemble(qp.interp, data={"xvals": z, "yvals": density}, ancil=ancil)
