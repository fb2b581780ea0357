"""What a model expects of a source's redshift from its brightness alone."""

import numpy as np

from agnz.analysis.block import Block
from agnz.analysis.brightness import bands_read, quoted_magnitudes, reference_band
from agnz.analysis.run import Run
from agnz.core.arrays import Floats, Ints
from agnz.core.columns import from_numpy
from agnz.core.errors import AgnzError
from agnz.models.base import Model
from agnz.photometry import Photometry

_DRAWS, _MAGNITUDE_STEP = 100_000, 0.2
# A magnitude bin with fewer draws than this leans on the overall prior.
_PRIOR_DRAWS = 5


class Baseline:
    """The p(z) of rows given only the bands that samples are usually limited by.

    `bands` is empty where the model or the photometry is not at hand; every row then gets the `prior`.
    """

    def __init__(self, run: Run, edges: Floats, prior: Floats) -> None:
        self._edges, self._prior = edges, prior
        self._model, self._column_map = (run.model, run.column_map) if run.find_model() else (None, None)
        self.bands: list[str] = []
        if self._column_map:
            run.read_columns(self._column_map)
            self.bands = list(dict.fromkeys([reference_band(run), *({"radio"} & set(bands_read(run)))]))

    def photometry(self, block: Block, rows: Ints) -> list[np.ndarray]:
        """What `probabilities` needs of some rows, as arrays with an entry for each."""
        if self._column_map is None:
            return []
        found = self._column_map.extract(block.table.take(from_numpy(rows)))
        kept = np.isin(found.bands, self.bands)
        flux, error = (np.where(kept, values.T, np.nan) for values in (found.flux, found.error))
        return [flux, error, found.is_limit.T & kept, found.flags]

    def probabilities(self, photometry: list[np.ndarray], count: int) -> Floats:
        """(count, bins)."""
        if self._model is None:
            return np.tile(self._prior, (count, 1))
        rows = Photometry(self._model.request.names, *(np.ascontiguousarray(part.T) for part in photometry))
        pdf = self._model.infer(rows).pdf
        if pdf is not None and pdf.is_valid.any():
            found = pdf.bin_probabilities(self._edges)
        else:
            found = self._from_draws(self._model, quoted_magnitudes(rows, self.bands[0]))
        return np.where(np.isnan(found), self._prior, found)

    def _from_draws(self, model: Model, magnitudes: Floats) -> Floats:
        """For a model that gives no answer without colours."""
        only = {"class_fractions": {model.redshift_class: 1.0}} if model.redshift_class else {}
        try:
            draws = model.draw(_DRAWS, np.random.default_rng(0), **only)
        except AgnzError:
            return np.tile(self._prior, (len(magnitudes), 1))
        drawn = quoted_magnitudes(draws.photometry, self.bands[0])
        usable = np.isfinite(drawn + draws.z)
        steps = np.arange(drawn[usable].min(), drawn[usable].max() + _MAGNITUDE_STEP, _MAGNITUDE_STEP)
        counts = (
            np.histogram2d(drawn[usable], draws.z[usable], [steps, self._edges])[0]
            + _PRIOR_DRAWS * self._prior
        )
        shares = (counts / counts.sum(axis=1, keepdims=True))[np.searchsorted(steps[1:-1], magnitudes)]
        return np.where(np.isnan(magnitudes)[:, None], np.nan, shares)
