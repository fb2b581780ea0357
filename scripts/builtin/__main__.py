"""Refit the built-in models in place: `python -m scripts.builtin [radio] [quasar] [general]`."""

import sys

from agnz.models.trained import BUILT_IN_FOLDER
from scripts.builtin.folds import FITS, FOLDER

for fit in dict.fromkeys(FITS[name] for name in sys.argv[1:] or FITS):
    for name, model in fit().items():
        model.save(BUILT_IN_FOLDER / f"{name}.agnz", overwrite=True, compact=True)
        for stale in FOLDER.glob(f"{name}-*.agnz"):
            stale.unlink()
        print(f"Fitted {name}")
