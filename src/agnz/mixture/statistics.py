"""Moved: import these from `agnz.mixture`."""

from agnz.mixture.posterior import Statistics, expectation, posterior_moments  # noqa: F401
