"""The one exception that users are meant to read."""

from importlib import import_module
from types import ModuleType


class AgnzError(ValueError):
    """A bad call or bad input. The message names the cause and the remedy."""


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or name the extra of agnz that brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise AgnzError(
            f'this needs {module} ({error}); install it with: pip install "agnz[{extra}]"'
        ) from None
