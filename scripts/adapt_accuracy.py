"""Rewrite the tables of docs/adapting.md: `python -m scripts.adapt_accuracy`."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import agnz
from agnz.core.columns import floats
from agnz.models import Model
from agnz.models.trained import STELLAR_REDSHIFT
from scripts.builtin.folds import without_survey
from scripts.builtin.tables import FOLDS, read_table
from scripts.held_out import in_fold, some_rows
from scripts.pages import rewrite_tables

PAGE = Path(__file__).parents[1] / "docs" / "adapting.md"
SIZES = (50, 300, None)
LABELS = {"BLAGN": ["qso"], "NLAGN": ["galaxy"]}
# The sample, its table, its base model, the only class to keep, and a column to make 0.1 mag fainter.
SAMPLES = (
    ("ATLAS with DES", "atlas_des", "radio", None, "des_r"),
    ("DESI quasars", "desi_legacy", "quasar", "QSO", "flux_r"),
    ("ROSAT", "rosat", "general", None, "sdss_r"),
)


def scores(model: Model, rows: pa.Table) -> np.ndarray:
    """(3, rows): the CRPS, and whether the redshift is in the 68% and 95% intervals."""
    z, pdf = floats(rows["z_spec"]), model.predict(rows).pdf
    level = 2 * abs(pdf.cdf_at(z) - 0.5)
    return np.array([pdf.crps(z), level < 0.683, level < 0.954])


def compare(base: Model, table: pa.Table, size: int | None) -> list[str]:
    scored, parts = table.filter(floats(table["z_spec"]) > STELLAR_REDSHIFT), []
    for held in range(FOLDS):
        rows = some_rows(table.filter(floats(table["fold"]) != held), size, seed=held)
        models = base, agnz.train(rows, labels=LABELS), agnz.adapt(base, rows, labels=LABELS)
        parts.append([scores(model, in_fold(scored, held)) for model in models])
    found = np.concatenate(parts, axis=2)
    found = found[:, :, np.isfinite(found).all(axis=(0, 1))]
    crps = found[:, 0]
    lead = crps[crps[:2].mean(axis=1).argmin()] - crps[2]
    return [
        *(f"{value:.3f}" for value in crps.mean(axis=1)),
        f"{lead.mean():z.3f} ± {lead.std() / np.sqrt(len(lead)):.3f}",
        "{:.0%} / {:.0%}".format(*found[2, 1:].mean(axis=1)),
    ]


def recovered_offset(base: Model, table: pa.Table, column: str) -> float:
    """How far the band's offset moves when its column is made 0.1 mag fainter."""
    values = floats(table[column])
    fainter = values * 10**-0.04 if column.startswith("flux") else values + 0.1
    changed = table.set_column(table.column_names.index(column), column, [fainter])
    before, after = (agnz.adapt(base, rows, labels=LABELS).adaptation.offsets for rows in (table, changed))
    band = next(name for name in before if name in ("r", "decam_r"))
    return after[band].value - before[band].value


def main() -> None:
    accuracy = [["Sample", "Rows", "Base", "From nothing", "Adapted", "Lead", "In 68% / 95%"]]
    offsets = [["Sample"], ["Magnitudes"]]
    for title, name, model, only, column in SAMPLES:
        base, table = without_survey(model, name), read_table(name)
        table = table.filter(pc.field("spec_class") == only) if only else table
        for size in SIZES:
            accuracy.append([title, f"{size or round(0.8 * len(table)):,}", *compare(base, table, size)])
            print(*accuracy[-1], flush=True)
        offsets[0].append(title)
        offsets[1].append(f"{recovered_offset(base, table, column):.3f}")
    rewrite_tables(PAGE, [("accuracy", accuracy), ("offsets", offsets)])


if __name__ == "__main__":
    main()
