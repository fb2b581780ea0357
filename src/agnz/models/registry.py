"""Models by name. A family's code and data are loaded only when one of its models is asked for."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agnz.core.errors import AgnzError
from agnz.core.files import PathLike

if TYPE_CHECKING:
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
    "radio": Entry("registry.load_builtin", "Radio sources: class and p(z) from WISE, 1.4 GHz flux and SDSS"),
    "quasar": Entry(
        "registry.load_builtin", "Point sources: quasar or star, and p(z), from SDSS, GALEX, UKIDSS and WISE"
    ),
    "glowacki2017": _glowacki("Glowacki et al. 2017 as published: radio AGN from W1, W2 and W3"),
    "glowacki2017-lda": _glowacki("That paper's variant with linear discriminant classes"),
    "glowacki2017-knn": _glowacki("That paper's variant with nearest-neighbour redshifts"),
    "glowacki2017-quadratic": _glowacki("That paper's variant with quadratic magnitude-redshift fits"),
    "xdqsoz": Entry(
        "xdqso.load", "DiPompeo et al. 2015 as published: P(quasar) and p(z); needs `agnz fetch`"
    ),
    "xdqso": Entry("xdqso.load", "That paper's star and three quasar classes, no p(z); needs `agnz fetch`"),
}


BUILT_IN_FOLDER = Path(__file__).with_name("builtin")
# The module that reads each kind of model file.
_READERS = {"mixture": "agnz.models.trained", "relative-flux": "agnz.models.xdqso.model"}


def read_model(path: PathLike) -> Model:
    """A model from its file, every part of which is checked."""
    from agnz.models.storage import read_archive

    return read_archive(
        path, lambda header, arrays: import_module(_READERS[header["kind"]]).unpack(header, arrays)
    )


def load_builtin(name: str) -> Model:
    return read_model(BUILT_IN_FOLDER / f"{name}.agnz")


def _load_unweighted(name: PathLike, options: dict[str, Any]) -> Model:
    # A built-in name wins over a file of that name, which is still to be had as ./radio.
    key = name.lower() if isinstance(name, str) else None
    entry = BUILT_IN.get(key or "")
    if entry is None and not Path(name).is_file():
        raise AgnzError(f"{name} is neither a model file nor one of {', '.join(BUILT_IN)}")
    for option in options:
        if entry is None or option not in entry.options:
            owners = [other for other, known in BUILT_IN.items() if option in known.options]
            hint = f"; it belongs to {owners[0]}" if owners else ""
            raise AgnzError(f"the model {name} has no option --{option.replace('_', '-')} ({option}=){hint}")
    family, function = (entry.loader if entry else "registry.read_model").split(".")
    return getattr(import_module(f"agnz.models.{family}"), function)(key if entry else name, **options)


def load(
    name: PathLike | Model, *, class_fractions: Any = None, redshift_prior: Any = None, **options: Any
) -> Model:
    """A built-in model by name, or a trained one from its file. A `Model` stands for itself.

    `class_fractions` and `redshift_prior` go to `Model.with_priors`. Other options belong to one family,
    such as `flux_cut` (mJy) and `largess` (a path) for glowacki2017. An option that is None is not set.
    """
    from agnz.models.base import Model

    given = {option: value for option, value in options.items() if value is not None}
    if isinstance(name, Model) and given:
        raise AgnzError(f"{', '.join(given)} cannot be set on a loaded model; give the model's name")
    model = name if isinstance(name, Model) else _load_unweighted(name, given)
    if class_fractions is None and redshift_prior is None:
        return model
    return model.with_priors(class_fractions=class_fractions, redshift_prior=redshift_prior)
