"""Moved."""

from agnz.models.xdqso.densities import *  # noqa: F403
