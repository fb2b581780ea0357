"""Moved."""

from agnz.models.xdqso.model import BinnedModel  # noqa: F401
