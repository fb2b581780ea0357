"""An XDQSOz model that agnz fitted itself, by the paper's recipe."""

from collections.abc import Mapping
from typing import Any

from agnz.core.files import PathLike
from agnz.mixture import Mixture
from agnz.models.trained.digest import digest_of
from agnz.models.xdqso import XDQSO, Fit, NumberCounts


class BinnedModel(XDQSO):
    """`provenance` holds JSON-able facts: data credit, seed, training rows and held-out figures."""

    def __init__(
        self,
        name: str,
        description: str,
        fit: Fit,
        counts: Mapping[str, NumberCounts],
        provenance: Mapping[str, Any],
    ) -> None:
        parts = [Mixture.concatenate(bins) for bins in fit.mixtures.values()]
        source = {"parameters": digest_of(parts, [table.density for table in counts.values()])}
        super().__init__(name, description, [fit], counts, source=source)
        self.provenance = provenance

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the one file that `agnz.load` and `--model` read."""
        from agnz.models.trained.storage import write_model

        write_model(self, path, overwrite=overwrite)
