"""Models by name. A family's code and data are loaded only when one of its models is asked for."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from agnz.core.errors import AgnzError, option
from agnz.core.files import PathLike
from agnz.models.base import Model


@dataclass(frozen=True)
class Entry:
    """What can be said of a built-in model without loading it."""

    loader: str
    summary: str
    options: tuple[str, ...] = ()


def _glowacki(summary: str) -> Entry:
    return Entry("glowacki.load", summary, ("flux_cut", "largess"))


BUILT_IN = {
    "radio": Entry("trained.load_builtin", "Radio sources: class and p(z), from any survey's photometry"),
    "quasar": Entry("trained.load_builtin", "Point sources: quasar, star or galaxy, and a quasar's p(z)"),
    "general": Entry("trained.load_builtin", "Any source: quasar, galaxy or star, and one p(z)"),
    "glowacki2017": _glowacki("Glowacki et al. 2017 as published: radio AGN from W1, W2 and W3"),
    "glowacki2017-lda": _glowacki("That paper's variant with linear discriminant classes"),
    "glowacki2017-knn": _glowacki("That paper's variant with nearest-neighbour redshifts"),
    "glowacki2017-quadratic": _glowacki("That paper's variant with quadratic magnitude-redshift fits"),
    "xdqsoz": Entry(
        "xdqso.load", "DiPompeo et al. 2015 as published: P(quasar) and p(z); needs `agnz fetch`"
    ),
    "xdqso": Entry("xdqso.load", "That paper's star and three quasar classes, no p(z); needs `agnz fetch`"),
}


# The module that reads each kind of model file.
_READERS = {"mixture": "agnz.models.trained", "relative-flux": "agnz.models.xdqso.model"}


def read_model(path: PathLike) -> Model:
    """A model from its file, every part of which is checked."""
    from agnz.models.storage import read_archive

    return read_archive(
        path, lambda header, arrays: import_module(_READERS[header["kind"]]).unpack(header, arrays)
    )


def _load_unweighted(name: PathLike, options: dict[str, Any]) -> Model:
    # A built-in name wins over a file of that name, which is still to be had as ./radio.
    key = name.lower() if isinstance(name, str) else None
    entry = BUILT_IN.get(key or "")
    if entry is None and not Path(name).is_file():
        raise AgnzError(f"{name} is neither a model file nor one of {', '.join(BUILT_IN)}")
    if unknown := options.keys() - (entry.options if entry else ()):
        raise AgnzError(f"{option(min(unknown))} has no effect on {name}; it belongs to glowacki2017")
    family, function = (entry.loader if entry else "registry.read_model").split(".")
    return getattr(import_module(f"agnz.models.{family}"), function)(key if entry else name, **options)


def load(
    name: PathLike | Model,
    *,
    class_fractions: Mapping[str, float] | str | None = None,
    redshift_prior: Any = None,
    flux_cut: float | None = None,
    largess: PathLike | None = None,
) -> Model:
    """Load a built-in model by name, or a trained one from its file.

    Parameters
    ----------
    name : str, path or Model
        A name that ``agnz models`` lists, or a file from `agnz.train` or `agnz.adapt`. A model stands
        for itself.
    class_fractions : dict or "equal", optional
        The mix of your sample, such as ``{"qso": 0.2}``. Classes left out share the rest.
    redshift_prior : str, path or table-like, optional
        The N(z) of your sample: a name from the model's page, or a table of ``z`` and ``density``.
    flux_cut : float, optional
        For ``glowacki2017``: refit its classes on the radio sources above this flux, in mJy.
    largess : path, optional
        For ``glowacki2017``: the LARGESS table to refit on, in place of the one from ``agnz fetch``.

    Returns
    -------
    Model

    Examples
    --------
    >>> agnz.load("radio", class_fractions="equal").name
    'radio'
    """
    refitting = {"flux_cut": flux_cut, "largess": largess}
    given = {keyword: value for keyword, value in refitting.items() if value is not None}
    if isinstance(name, Model) and given:
        raise AgnzError(f"{option(min(given))} cannot be set on a loaded model; give the model's name")
    if not isinstance(name, Model | str | os.PathLike):
        raise AgnzError(f"expected a model, its name or its file, not {type(name).__name__}")
    model = name if isinstance(name, Model) else _load_unweighted(name, given)
    if class_fractions is None and redshift_prior is None:
        return model
    return model.with_priors(class_fractions=class_fractions, redshift_prior=redshift_prior)
