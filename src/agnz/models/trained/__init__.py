"""Models that agnz's own trainer fits, the built-in `radio` and `quasar` among them."""

from pathlib import Path

from agnz.models.base import Model
from agnz.models.trained.model import TrainedModel
from agnz.models.trained.storage import read_model, write_model

BUILT_IN_FOLDER = Path(__file__).parent

__all__ = ["BUILT_IN_FOLDER", "TrainedModel", "load_builtin", "read_model", "write_model"]


def load_builtin(name: str) -> Model:
    return read_model(BUILT_IN_FOLDER / f"{name}.agnz")
