"""Moved: import these from `agnz.mixture`."""

from agnz.mixture.em import objective, split_and_merge  # noqa: F401
