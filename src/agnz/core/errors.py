"""The one exception that users are meant to read, and the wording of its remedies."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType

# Other keywords are spelled on the command line as they are in Python, with hyphens.
_SHELL_SPELLING = {
    "columns": "column",
    "filters": "filter",
    "labels": "label",
    "mapping_file": "mapping",
    "of_class": "class",
    "cuts": "cut",
}
# For the whole process, since messages are also worded in worker threads.
_in_shell = False


class AgnzError(ValueError):
    """A bad call or bad input. The message names the cause and the remedy."""


def option(keyword: str, value: object = None) -> str:
    """An option as the caller would type it: `wise_system="ab"` in Python, `--wise-system ab` in a shell.

    True gives a bare switch in a shell, a list gives `a,b`, and a dict gives `key=value`.
    """
    if not _in_shell:
        return f"{keyword}=" + ("" if value is None else repr(value).replace("'", '"'))
    flag = "--" + _SHELL_SPELLING.get(keyword, keyword).replace("_", "-")
    if isinstance(value, dict):
        return " ".join(f"{flag} {key}={_typed(item)}" for key, item in value.items())
    return flag if value is None or value is True else f"{flag} {_typed(value)}"


def _typed(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


@contextmanager
def naming_shell_options() -> Iterator[None]:
    """Within this, `option` words its answer for the command line."""
    global _in_shell
    before, _in_shell = _in_shell, True
    try:
        yield
    finally:
        _in_shell = before


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or name the extra of agnz that brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise AgnzError(
            f'this needs {module} ({error}); install it with: pip install "agnz[{extra}]"'
        ) from None
