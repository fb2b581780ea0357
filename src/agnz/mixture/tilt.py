"""Moved: import these from `agnz.mixture`."""

from agnz.mixture.gaussians import tilt  # noqa: F401
