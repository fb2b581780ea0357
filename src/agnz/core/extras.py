"""Optional packages, and what to say when one is absent."""

from importlib import import_module
from types import ModuleType

from agnz.core.errors import AgnzError


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or name the extra of agnz that brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise AgnzError(
            f'this needs {module} ({error}); install it with: pip install "agnz[{extra}]"'
        ) from None
