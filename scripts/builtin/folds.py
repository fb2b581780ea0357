"""The built-in models, refitted without some of their rows. The fits are kept in build/folds."""

import os
from functools import cache
from pathlib import Path

from agnz.models.storage import read_archive
from agnz.models.trained import TrainedModel, unpack
from scripts.builtin.pool import bands_of
from scripts.builtin.radio import fit_radio
from scripts.builtin.sky import fit_sky

FITS = {"radio": fit_radio, "quasar": fit_sky, "general": fit_sky}
FOLDER = Path(os.environ.get("AGNZ_REFITS", Path(__file__).parents[2] / "build" / "folds"))


def refitted(name: str, label: str, **options: object) -> TrainedModel:
    """`python -m scripts.builtin` clears these, as they then no longer match the shipped models."""
    if not (path := FOLDER / f"{name}-{label}.agnz").exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        for each, model in FITS[name](**options).items():
            model.save(FOLDER / f"{each}-{label}.agnz", overwrite=True, compact=True)
    return read_archive(path, unpack)


@cache
def fold_model(name: str, fold: int) -> TrainedModel:
    return refitted(name, str(fold), without_folds=[fold])


@cache
def without_survey(name: str, survey: str) -> TrainedModel:
    """A smaller fit that has seen no row of a table."""
    group = next((group for group in LEFT_OUT_TOGETHER if survey in group), (survey,))
    return refitted(name, f"without-{group[0]}", left_out=group, members=2)


@cache
def without_bands(name: str, survey: str, folds: tuple[int, ...]) -> TrainedModel:
    """A smaller fit that has seen no row of the `folds`, and no real measurement in a survey's filters."""
    label = f"no-{survey}-{''.join(map(str, folds))}"
    return refitted(name, label, without_folds=folds, left_out=bands_of(survey), members=2)


# Each fit takes minutes, so tables that have little in common are left out at once.
LEFT_OUT_TOGETHER = (
    ("atlas_des", "atlas"),
    ("desi_legacy", "rosat", "quasars_sdss_wise"),
    ("boss_stripe82", "stripe82_spitzer", "eboss_red_targets", "galaxies_sdss"),
)
