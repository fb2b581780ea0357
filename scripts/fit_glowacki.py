"""Refit the density grids and tables that the glowacki2017 models ship with, from LARGESS."""

import argparse
from pathlib import Path

from agnz.models import glowacki
from agnz.models.glowacki.model import SHIPPED, arrays_of
from agnz.models.storage import write_archive
from scripts import SHARED


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = SHARED / "data/published/largess/jhyc_wise_spec.txt"
    parser.add_argument("largess", nargs="?", type=Path, help="default: AGNZ_TEST_DATA's, or the fetched one")
    parser.add_argument("-o", "--output", type=Path, default=SHIPPED, help="replaced if it exists")
    options = parser.parse_args()

    sample = glowacki.read_largess(options.largess or (default if default.exists() else None))
    models = [glowacki.fit(name, sample) for name in ("glowacki2017-lda", "glowacki2017-quadratic")]
    parts = [part for model in models for part in (model.classifier, model.estimator)]
    arrays = {name: array for part in parts for name, array in arrays_of(part).items()}
    write_archive(options.output, "glowacki", {}, arrays, overwrite=True)
    print(f"Fitted {len(sample):,} sources; {options.output} has {options.output.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
