"""An XDQSOz model that agnz fitted itself, by the paper's recipe."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from agnz.core.files import PathLike
from agnz.mixture import Mixture
from agnz.models.relative_flux import N_BINS
from agnz.models.storage import (
    Arrays,
    Header,
    check,
    digest_of,
    finite_array,
    pack_mixture,
    rising_array,
    unpack_mixture,
    write_archive,
)
from agnz.models.xdqso import XDQSO, Fit, NumberCounts
from agnz.photometry import BANDS

KIND = "relative-flux"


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
        write_archive(path, KIND, *_pack_binned(self), overwrite=overwrite)


def _pack_binned(model: BinnedModel) -> tuple[Header, Arrays]:
    (fit,) = model.fits
    header = {
        "name": model.name,
        "description": model.description,
        "bands": fit.bands,
        "classes": model.classes,
    }
    arrays: Arrays = {}
    for name, counts in model.counts.items():
        arrays |= pack_mixture(Mixture.concatenate(fit.mixtures[name]), f"{name}_")
        arrays |= {f"{name}_counts_magnitudes": counts.i, f"{name}_counts_density": counts.density}
    return header | {"provenance": dict(model.provenance)}, arrays


def unpack(header: Header, arrays: Arrays) -> BinnedModel:
    bands = header["bands"]
    check("i" in bands and len(set(bands) & BANDS.keys()) == len(bands) > 1, "its bands are")
    check(header["classes"] in (["qso"], ["qso", "star"]), "its classes are")
    mixtures, counts = {}, {}
    for name in header["classes"]:
        stacked = unpack_mixture(arrays, len(bands) - (name == "star"), f"{name}_", bins=N_BINS)
        mixtures[name] = [stacked[own] for own in np.split(np.arange(len(stacked)), N_BINS)]
        i = rising_array(arrays[f"{name}_counts_magnitudes"], "number counts")
        check(len(i) > 3, "its number counts are")
        counts[name] = NumberCounts(
            i, finite_array(arrays[f"{name}_counts_density"], "number counts", len(i))
        )
    return BinnedModel(
        str(header["name"]),
        str(header["description"]),
        Fit(bands, mixtures),
        counts,
        dict(header["provenance"]),
    )
