"""Class probabilities and redshift distributions from survey photometry."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Imported on first use, so that the command line starts without NumPy, Numba or Astropy.
_HOME_OF = {
    "AgnzError": "agnz.core.errors",
    "ExtremeDeconvolution": "agnz.mixture.estimator",
    "Model": "agnz.models.base",
    "Prediction": "agnz.models.prediction",
    "Quality": "agnz.core.flags",
    "absorption": "agnz.analysis",
    "compare": "agnz.analysis",
    "evaluate": "agnz.analysis",
    "load": "agnz.models.registry",
    "match": "agnz.crossmatch",
    "nz": "agnz.analysis",
    "predict_file": "agnz.pipeline",
    "report": "agnz.plots",
    "select": "agnz.analysis",
    "set_threads": "agnz.core.threads",
    "simulate": "agnz.models.simulate",
    "train": "agnz.training",
}

__all__ = list(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'agnz' has no attribute {name!r}")
    return getattr(import_module(_HOME_OF[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
