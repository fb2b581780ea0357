"""What makes a row a candidate: a probability, and the cuts that rule rows out."""

from collections.abc import Mapping, Sequence

import numpy as np

from agnz.analysis.block import Block
from agnz.analysis.brightness import magnitude_reader
from agnz.analysis.run import Run, increasing
from agnz.analysis.summary import range_label
from agnz.core.arrays import Bools, Floats
from agnz.core.errors import AgnzError
from agnz.core.flags import Quality
from agnz.redshift import MixturePDF


def redshift_range(bounds: Sequence[float | None] | None, option: str) -> tuple[float, float] | None:
    """(lower, upper), where None or infinity leaves an end open."""
    if bounds is None:
        return None
    if np.array(bounds, dtype=object).shape != (2,):
        raise AgnzError(f"{option} takes two redshifts, such as 2.2,3.5 or 2,inf")
    lower, upper = (
        end if given is None else given for given, end in zip(bounds, (-np.inf, np.inf), strict=True)
    )
    if not lower < upper:
        raise AgnzError(f"{option} must run from a lower redshift to a higher, not {lower:g} to {upper:g}")
    return float(lower), float(upper)


class Criteria:
    def __init__(
        self,
        run: Run,
        *,
        of_class: str | None,
        z_range: Sequence[float | None] | None,
        brighter_than: Mapping[str, float] | None,
        keep_extended: bool,
    ) -> None:
        self.z_range = redshift_range(z_range, "--z-range")
        is_quasar_finder = "star" in run.classes and "qso" in run.classes
        self.of_class = (
            of_class.strip().lower()
            if of_class
            else run.redshift_class or ("qso" if is_quasar_finder else None)
        )
        if self.of_class is None and self.z_range is None:
            raise AgnzError(f"say what to select: --class ({', '.join(run.classes)}), --z-range, or both")
        if self.of_class and self.of_class not in run.classes:
            raise AgnzError(f"{run.name} has no class {of_class}; its classes are {', '.join(run.classes)}")
        self._by_class = bool(self.z_range and self.of_class and not run.redshift_class)
        if self.z_range:
            run.require_pdf("a redshift range", by_class=self._by_class)
            if run.redshift_class not in (None, self.of_class):
                raise AgnzError(f"{run.name} gives redshifts only for the class {run.redshift_class}")
        self._column = run.classes.index(self.of_class) if self.of_class else None
        self._keep_extended = keep_extended
        self._limits = [
            (magnitude_reader(run, band.strip().lower()), increasing([limit], "--brighter-than")[0])
            for band, limit in (brighter_than or {}).items()
        ]

    def __str__(self) -> str:
        parts = [self.of_class, self.z_range and range_label("z", *self.z_range)]
        return f"P({' and '.join(filter(None, parts))})"

    def probability(self, block: Block) -> Floats:
        """(n,), NaN for a row with no answer."""
        probability = np.ones(len(block)) if self._column is None else block.probabilities[:, self._column]
        if self.z_range:
            pdf = block.require_pdf()
            if self._by_class and self.of_class:
                if not isinstance(pdf, MixturePDF) or self.of_class not in pdf.class_names:
                    raise AgnzError(
                        "this p(z) is not split by class; select by --class or by --z-range alone"
                    )
                pdf = pdf.for_class(self.of_class)
            # A class with no probability has no p(z).
            probability = probability * np.nan_to_num(pdf.probability(*self.z_range))
        return np.where(block.answered, probability, np.nan)

    def ruled_out(self, block: Block) -> dict[str, Bools]:
        """The rows that each cut removes, in order. A row with no magnitude fails a cut on it."""
        too_faint = np.zeros(len(block), dtype=bool)
        for magnitudes, limit in self._limits:
            too_faint |= ~(magnitudes(block) < limit)
        extended = block.flagged(Quality.EXTENDED) & (not self._keep_extended)
        return {"unanswered": ~block.answered, "extended": extended, "too_faint": too_faint}
