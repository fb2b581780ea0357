"""The one exception that users are meant to read."""


class AgnzError(ValueError):
    """A bad call or bad input. The message names the cause and the remedy."""
