"""Programs that fit the shipped models and write the manual's measured tables."""

import os
from pathlib import Path

SHARED = Path(os.environ.get("AGNZ_TEST_DATA", Path(__file__).parents[2] / "shared")).resolve()
