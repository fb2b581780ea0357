"""The `agnz` program: finds the commands, and turns failures and signals into exit codes."""

import errno
import gc
import os
import re
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Annotated, Any, NoReturn

import typer

import agnz
from agnz.core.errors import AgnzError, naming_shell_options

# Each command is the function `<name>_command` in a module of this package, imported only if it is run.
COMMANDS = {
    "predict": "predict",
    "inspect": "reading",
    "models": "models",
    "cite": "models",
    "fetch": "models",
    "example": "example",
    "match": "match",
    "mask": "match",
    "select": "analyse",
    "nz": "analyse",
    "absorption": "analyse",
    "evaluate": "analyse",
    "train": "train",
    "adapt": "train",
    "simulate": "populations",
    "completeness": "populations",
    "lf": "populations",
    "plot": "plot",
    "report": "plot",
}
# What a batch system's time limit and a closed terminal send.
_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
# The metavar of an option that takes a list, such as Z,Z or A,B,...; and a word that can continue one.
_LIST_METAVAR = re.compile(r"[^=\[]*,[^=]*")
_NUMBERS, _NAMES = re.compile(r"[\d.,]*\d[\d.,]*|,"), re.compile(r"[\w,]+")


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"agnz {agnz.__version__}")
        raise typer.Exit


def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Class probabilities and redshift distributions for AGN, from survey photometry."""


def build_app(only: str | None = None) -> typer.Typer:
    """The program with the command `only`, or with all of them if there is none of that name."""
    app = typer.Typer(
        callback=_program,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,  # Rich's help would triple the start-up time.
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    for name in [only] if only in COMMANDS else COMMANDS:
        app.command(name)(getattr(import_module(f"agnz.cli.{COMMANDS[name]}"), f"{name}_command"))
    return app


def _stop(number: int, frame: object) -> NoReturn:
    raise SystemExit(128 + number)


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Let a request to stop unwind the stack as Ctrl-C does, so that partial files are removed."""
    can_handle = threading.current_thread() is threading.main_thread()
    # A signal that is ignored, as under nohup, stays ignored.
    numbers = [n for n in _STOP_SIGNALS if can_handle and signal.getsignal(n) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, _stop)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _fail(message: str) -> int:
    from agnz.cli.console import say

    say(f"error: {message}", style="red")
    return 1


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, by default the process's own, and return its exit code."""
    if argv is not None:
        return _run(list(argv))
    # Collecting among the imports' million objects, then again at exit, is a quarter of a small run.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        return _run(sys.argv[1:])
    finally:
        gc.freeze()


def _join_lists(arguments: list[str], list_options: set[str]) -> list[str]:
    """Read `--keep name ra` as `--keep name,ra`.

    Numbers continue a list of numbers, and plain names a list of names, unless that was typed with commas.
    """
    joined: list[str] = []
    previous = ""
    for word in arguments:
        is_open = len(joined) > 1 and joined[-2] in list_options and previous
        if is_open and _NUMBERS.fullmatch(joined[-1]):
            is_item = bool(_NUMBERS.fullmatch(word))
        else:
            is_item = bool(is_open and "," not in previous.strip(",") and _NAMES.fullmatch(word))
        if is_item:
            joined[-1] = f"{joined[-1].rstrip(',')},{word}"
        else:
            joined.append(word)
        previous = word
    return joined


def _run(arguments: list[str]) -> int:
    try:
        with _unwinding_on_signals(), naming_shell_options():
            name = arguments[0] if arguments else ""
            program: Any = typer.main.get_command(build_app(name))
            parameters = program.commands[name].params if name in COMMANDS else []
            lists = {
                flag for one in parameters if _LIST_METAVAR.fullmatch(one.metavar or "") for flag in one.opts
            }
            program(args=_join_lists(arguments, lists), prog_name="agnz")
    except SystemExit as stop:
        return int(stop.code or 0)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except AgnzError as error:
        return _fail(str(error))
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return _fail(
                f"cannot finish writing: {os.strerror(error.errno)}; free some space, or write elsewhere"
            )
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError:
        return _fail("out of memory; try fewer --threads, or a smaller input")
    return 0
