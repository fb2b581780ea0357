"""Sets of options that several commands take whole."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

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
