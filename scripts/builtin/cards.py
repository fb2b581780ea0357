"""Rewrite the tables of the model cards: `python -m scripts.builtin.cards [radio] [quasar] [general]`."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import agnz
from scripts.builtin import radio_card, sky_cards
from scripts.builtin.folds import fold_model, without_bands, without_survey
from scripts.pages import Table, rewrite_tables

FOLDER = Path(__file__).parents[2] / "docs" / "models"
# One fit answers all the folds of a trial that has rows to spare.
PS1_TRIAL_FOLDS = (0, 1)


def radio() -> Iterator[Table]:
    ours = partial(fold_model, "radio")
    yield radio_card.infrared_redshifts(ours)
    yield radio_card.other_redshifts(ours)
    yield radio_card.radio_classes(ours)
    yield radio_card.blazar_redshifts(ours)
    yield radio_card.rare_kinds(ours)
    yield radio_card.radio_flags(ours)
    yield radio_card.unseen_surveys(
        partial(without_survey, "radio"), lambda fold: without_bands("radio", "decam", (fold,))
    )


def quasar() -> Iterator[Table]:
    ours, blind = partial(fold_model, "quasar"), without_bands("quasar", "ps1", PS1_TRIAL_FOLDS)
    yield sky_cards.survey_redshifts(ours, lambda fold: blind if fold in PS1_TRIAL_FOLDS else None)
    yield sky_cards.sdss_redshifts(ours)
    yield sky_cards.quasar_classes(ours)
    yield from sky_cards.field_tables(ours, agnz.load("quasar"))
    yield sky_cards.quasar_flags(ours)


def general() -> Iterator[Table]:
    ours = partial(fold_model, "general")
    yield sky_cards.general_redshifts(ours)
    yield sky_cards.general_classes(ours)


if __name__ == "__main__":
    cards = {tables.__name__: tables for tables in (radio, quasar, general)}
    for name in sys.argv[1:] or cards:
        rewrite_tables(FOLDER / f"{name}.md", cards[name]())
