"""Options that several commands share, and what turns their text into values."""

import inspect
import os
import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agnz.cli.console import announce_compilation
from agnz.core.errors import AgnzError

if TYPE_CHECKING:
    from agnz.models.base import Model


Command = Callable[..., Any]


def option_group(name: str, parse: Callable[..., Any]) -> Callable[[Command], Command]:
    """A decorator that swaps a command's parameter `name` for those of `parse`, whose result it receives."""
    added = inspect.signature(parse).parameters

    def decorate(command: Command) -> Command:
        own = [parameter for key, parameter in inspect.signature(command).parameters.items() if key != name]

        @wraps(command)
        def run(**arguments: Any) -> Any:
            parsed = parse(**{key: arguments.pop(key) for key in added})
            return command(**arguments, **{name: parsed})

        parameters = [one.replace(kind=inspect.Parameter.KEYWORD_ONLY) for one in (*own, *added.values())]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def with_value(flag: str, metavar: str, text: str) -> Any:
    """An option that takes a value, for use in `Annotated`."""
    return typer.Option(flag, metavar=metavar, help=text)


ModelName = Annotated[
    str | None,
    typer.Option("--model", "-m", metavar="NAME_OR_FILE", help="A name from `agnz models`, or a model file."),
]
FluxCut = Annotated[
    float | None,
    with_value("--flux-cut", "MJY", "glowacki2017: refit on radio sources above this flux."),
]
Largess = Annotated[
    Path | None,
    with_value("--largess", "FILE", "The LARGESS table for --flux-cut, if not fetched."),
]
ClassFractions = Annotated[
    str | None,
    with_value(
        "--class-fractions", "CLASS=F,...", "The mix of your sample, such as qso=0.2,star=0.8, or 'equal'."
    ),
]
RedshiftPrior = Annotated[
    str | None,
    with_value(
        "--redshift-prior",
        "NAME_OR_FILE",
        "The N(z) of your sample: a name from the model's card, or a table of z and density.",
    ),
]
ZEdges = Annotated[
    str | None,
    with_value("--z-edges", "Z,Z,...", "Redshifts that bound the ranges, such as 0.4,1.0."),
]
KnownZ = Annotated[
    str | None,
    with_value("--known-z", "COLUMN", "Spectroscopic redshifts, used in the rows that have one."),
]
Cosmology = Annotated[
    str | None,
    with_value("--cosmology", "NAME", "One of Astropy's cosmologies, such as WMAP9; Planck18 by default."),
]
Output = Annotated[
    str | None,
    typer.Option("--output", "-o", metavar="FILE", help="The file to write; its suffix sets the format."),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace output files that exist.")]
Threads = Annotated[int | None, typer.Option("--threads", min=1, metavar="N", help="The most cores to use.")]


def start_computing(threads: int | None) -> None:
    """Apply --threads to agnz, Arrow and BLAS, and arrange for the first run's notice about compiling."""
    from agnz.core.threads import set_threads

    set_threads(threads)
    if threads is not None:
        if "numpy" not in sys.modules:
            os.environ["OPENBLAS_NUM_THREADS"] = str(threads)
        import pyarrow as pa

        pa.set_cpu_count(threads)
        pa.set_io_thread_count(threads)
    announce_compilation()


def parse_names(text: str | None) -> list[str] | None:
    """The names between commas; None stays None."""
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


def parse_numbers(text: str | None, option: str) -> list[float] | None:
    """The numbers between commas; None stays None."""
    try:
        return None if text is None else [float(number) for number in parse_names(text) or []]
    except ValueError:
        raise AgnzError(f"{option} takes numbers between commas, such as 0.4,1.0, not {text!r}") from None


def number_or_text(text: str | None) -> float | str | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


def parse_named_numbers(
    texts: list[str] | str | None, flag: str, form: str = "BAND=MAGNITUDE, such as i=21.5"
) -> dict[str, float] | None:
    """NAME=NUMBER pairs, between commas or from a repeated option."""
    text = texts if isinstance(texts, str) else ",".join(texts or [])
    try:
        pairs = [pair.split("=") for pair in parse_names(text) or []]
        numbers = {name.strip(): float(number) for name, number in pairs}
    except ValueError:
        raise AgnzError(f"{flag} takes {form}, not {text!r}") from None
    if len(numbers) < len(pairs):
        raise AgnzError(f"{flag} gives one name twice: {text!r}")
    return numbers or None


def parse_fractions(text: str | None) -> dict[str, float] | str | None:
    if text is None:
        return None
    if (text := text.strip().lower()) == "equal":
        return text
    return parse_named_numbers(text, "--class-fractions", "'equal' or pairs such as qso=0.2,star=0.8") or {}


def model_files(*names: str | Path | None) -> list[str | Path]:
    """Those that are files. A folder named radio is not the model of that name."""
    return [name for name in names if name and Path(name).is_file()]


def _model_options(
    class_fractions: ClassFractions = None,
    redshift_prior: RedshiftPrior = None,
    flux_cut: FluxCut = None,
    largess: Largess = None,
) -> dict[str, Any]:
    return {
        "class_fractions": class_fractions,
        "redshift_prior": redshift_prior,
        "flux_cut": flux_cut,
        "largess": largess,
    }


#: Swaps a command's parameter `model_options` for the options of `load_model`.
with_model_options = option_group("model_options", _model_options)


def load_model(
    name: str | None,
    *,
    flux_cut: float | None = None,
    largess: Path | None = None,
    class_fractions: str | None = None,
    redshift_prior: str | None = None,
) -> Model:
    """The model that --model and its options describe."""
    from agnz.models.registry import BUILT_IN, load

    if name is None:
        raise AgnzError(f"choose a model with --model: {', '.join(BUILT_IN)}, or a file from `agnz train`")
    return load(
        name,
        flux_cut=flux_cut,
        largess=largess,
        class_fractions=parse_fractions(class_fractions),
        redshift_prior=redshift_prior,
    )
