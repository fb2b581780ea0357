"""A single source typed on the command line, and its answer in words."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agnz.cli.console import say, show_table
from agnz.core.errors import AgnzError
from agnz.core.flags import MEANINGS, Quality

if TYPE_CHECKING:
    from agnz.models.prediction import Prediction

_ASSIGNMENT = re.compile(r"\s*(\w+)\s*=\s*([^*?]*?)\s*")


def is_typed_source(arguments: Sequence[str]) -> bool:
    """Whether the arguments are NAME=VALUE pairs rather than files, whose names can hold `=` too."""
    return all(_ASSIGNMENT.fullmatch(text) and not Path(text).exists() for text in arguments)


def parse_source(arguments: Sequence[str]) -> dict[str, list[Any]]:
    """One row. `w1=14.2+-0.03` stands for the columns w1 and w1_err, and `w3=>12.4` for a limit."""
    row: dict[str, list[Any]] = {}
    for pair in filter(str.strip, ",".join(arguments).split(",")):
        found = _ASSIGNMENT.fullmatch(pair)
        if not found:
            raise AgnzError(f"expected NAME=VALUE, such as w1=14.2+-0.03, not {pair!r}")
        column, value = found[1], found[2].lstrip("<>")
        cells = dict(zip((column, f"{column}_err"), re.split(r"\+/?-|±", value, maxsplit=1), strict=False))
        if value != found[2]:
            cells = {f"{column}_err": "nan", **cells, f"l_{column}": found[2][0]}
        for name, text in cells.items():
            if name in row:
                raise AgnzError(f"{name} is given twice")
            row[name] = [_number_or_text(text)]
    return row


def _number_or_text(text: str) -> float | str:
    try:
        # Flags such as cc_flags=0000, and long identifiers, are not quantities.
        return text if re.fullmatch(r"0\d+|\d{16,}", text) else float(text)
    except ValueError:
        return text


def show_answer(prediction: Prediction) -> None:
    """Print the first row of a prediction."""
    from agnz.models.prediction import INTERVALS, redshift_ranges

    row, meta = prediction.arrow.to_pylist()[0], prediction.meta
    flags = Quality(row["quality_flags"])
    if flags & (Quality.NO_DATA | Quality.OUT_OF_RANGE):
        say(f"{meta['model']} has no answer for this source.", stdout=True)
    else:
        ranked = sorted(meta["classes"], key=lambda name: -row[f"p_{name}"])
        title = f"Class, from {meta['model']} on {row['n_bands']} band{'s' * (row['n_bands'] != 1)}:"
        show_table(["", ""], [[name, f"{row[f'p_{name}']:.1%}"] for name in ranked], title=title, stdout=True)
        for suffix in ["", *prediction.other_pdfs] if prediction.pdf is not None else []:
            value = {name.removesuffix(suffix): cell for name, cell in row.items() if name.endswith(suffix)}
            lines = [["median", f"{value['z_median']:.3f}"], ["peak", f"{value['z_peak']:.3f}"]]
            for name, share in INTERVALS.items():
                lines.append(
                    [f"{share:.1%} interval", f"{value[f'z_lo{name}']:.3f} to {value[f'z_hi{name}']:.3f}"]
                )
            if value["n_peaks"] > 1:
                shares = [value["peak_prob"], *(value[f"peak{rank}_prob"] for rank in (2, 3, 4))]
                peaks = enumerate(shares[: value["n_peaks"]], 1)
                lines.append(["peaks", ", ".join(f"{value[f'peak{n}_z']:.2f} ({p:.0%})" for n, p in peaks)])
            for name, words in redshift_ranges(meta["z_edges"]):
                lines.append([f"P({words})", f"{value[f'p_{name}']:.1%}"])
            origin = f", from {suffix.strip('_').upper()}" if suffix else ""
            assumed = f", if the class is {meta['redshift_class']}" if meta["redshift_class"] else ""
            show_table(["", ""], lines, title=f"Redshift{origin}{assumed}:", stdout=True)
    if flags:
        show_table(["", ""], [[flag.name, MEANINGS[flag]] for flag in flags], title="Flags:", stdout=True)
