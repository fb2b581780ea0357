"""Where downloads are kept."""

import os
from pathlib import Path


def cache_directory(collection: str) -> Path:
    """Where a collection is downloaded to: under AGNZ_CACHE, or else the user's cache."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("AGNZ_CACHE") or user_cache_path("agnz")).expanduser() / collection
