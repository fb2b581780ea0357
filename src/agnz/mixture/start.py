"""Moved: import these from `agnz.mixture`."""

from agnz.mixture.em import clustered_start, rough_gaussian, spread_of, thinned  # noqa: F401
