"""Refit the built-in models, in place: `python -m scripts.builtin [radio] [quasar]`."""

import sys

from agnz.models.registry import BUILT_IN_FOLDER
from scripts.builtin.folds import FITS

for name in sys.argv[1:] or FITS:
    FITS[name]().save(BUILT_IN_FOLDER / f"{name}.agnz", overwrite=True)
    print(f"Fitted {name}")
