"""agnz as RAIL stages: an informer that trains a model, and an estimator that applies one."""

from typing import Any, ClassVar

import numpy as np

import agnz
from agnz.catalogue import as_arrow, sample_rows
from agnz.catalogue.sample import merge_samples
from agnz.core.errors import AgnzError, require
from agnz.integrations.qp import to_ensemble
from agnz.models import BUILT_IN, Predictor
from agnz.pipeline.pdf_files import redshift_grid

require("rail.core", "rail")

from ceci.config import StageParameter as Param  # noqa: E402
from rail.core.common_params import SharedParams  # noqa: E402
from rail.core.data import ModelHandle, TableHandle  # noqa: E402
from rail.core.enums import DistributionType  # noqa: E402
from rail.estimation.estimator import CatEstimator  # noqa: E402
from rail.estimation.informer import CatInformer  # noqa: E402

_READ_OPTIONS = Param(dict, {}, msg="Fields of agnz.photometry.ReadOptions, such as {'dereddened': True}")


def _reading(config: Any) -> dict[str, Any]:
    """RAIL's usual 99 for a non-detection needs no option."""
    stated = {} if config.nondetect_val == 99 else {"nondetect_val": config.nondetect_val}
    return stated | dict(config.read_options)


class AgnzModelHandle(ModelHandle):
    """An agnz model file, which unlike RAIL's default is no pickle and so is safe to open."""

    suffix = "agnz"

    @classmethod
    def _open(cls, path: str, **kwargs: Any) -> Any:
        return cls._read(path)

    @classmethod
    def _read(cls, path: str, **kwargs: Any) -> Any:
        return agnz.load(path)

    @classmethod
    def _write(cls, data: Any, path: str, **kwargs: Any) -> None:
        data.save(path, overwrite=True)


class AgnzInformer(CatInformer):
    """Fit noise-deconvolved Gaussian mixtures over redshift and photometry."""

    name = "AgnzInformer"
    entrypoint_function = "inform"
    interactive_function = "agnz_informer"
    outputs: ClassVar = [("model", AgnzModelHandle)]
    config_options = CatInformer.config_options.copy()
    config_options.update(
        bands=Param(list, [], msg="Bands or magnitude columns; every band that agnz recognises if empty"),
        redshift_col=SharedParams.copy_param("redshift_col"),
        class_col=Param(str, "", msg="The column of spectroscopic classes, if any"),
        components=Param(int, 0, msg="Gaussians in each mixture; 0 lets agnz choose"),
        seed=Param(int, 0, msg="Seed of the fit"),
        nondetect_val=SharedParams.copy_param("nondetect_val"),
        read_options=_READ_OPTIONS,
    )

    def run(self) -> None:
        config, data = self.config, self.get_data("input")
        self.model = agnz.train(
            data[config.hdf5_groupname] if config.hdf5_groupname else data,
            bands=config.bands or None,
            z_column=config.redshift_col,
            class_column=config.class_col or None,
            components=config.components or None,
            seed=config.seed,
            **_reading(config),
        )
        self.add_data("model", self.model)


class AgnzEstimator(CatEstimator):
    """p(z) and class probabilities from `model`: an informer's handle, a model file or a built-in name."""

    name = "AgnzEstimator"
    entrypoint_function = "estimate"
    interactive_function = "agnz_estimator"
    inputs: ClassVar = [("model", AgnzModelHandle), ("input", TableHandle)]
    config_options = CatEstimator.config_options.copy()
    # RAIL's usual grid ends at z = 3, which would cut off distant quasars.
    config_options.update(
        zmin=Param(float, -1.0, msg="The grid's lowest redshift; the model's if negative"),
        zmax=Param(float, -1.0, msg="The grid's highest redshift; the model's if negative"),
        nzbins=Param(int, 0, msg="Points of the grid; 0 spaces them by 0.01"),
        nondetect_val=SharedParams.copy_param("nondetect_val"),
        read_options=_READ_OPTIONS,
    )

    @classmethod
    def default_distribution_type(cls) -> DistributionType:
        return DistributionType.posterior

    def open_model(self, tag: str = "model", **kwargs: Any) -> Any:
        given = kwargs.get(tag)
        if isinstance(given, str) and given in BUILT_IN:
            self.model = agnz.load(given)
        elif super().open_model(tag, **kwargs) is None:
            # A stage joined to an informer in a pipeline has the handle, but no `model` option.
            self.model = self.get_data(tag)
        return self.model

    def _initialize_run(self) -> None:
        super()._initialize_run()
        config, model = self.config, self.model
        if model.z_range is None:
            raise AgnzError(f"the model {model.name} has no p(z), which a RAIL estimator must give")
        low = model.z_range[0] if config.zmin < 0 else config.zmin
        high = model.z_range[1] if config.zmax < 0 else config.zmax
        self._grid = (
            np.linspace(low, high, config.nzbins) if config.nzbins else redshift_grid((low, high), None)
        )
        # RAIL's own point estimates take their grid from these.
        config.zmin, config.zmax, config.nzbins = float(low), float(high), len(self._grid)
        # Every process settles the columns on the same rows, whichever chunks it goes on to take.
        chunks = self.input_iterator("input", rank=0, parallel_size=1)
        sample = merge_samples(sample_rows(as_arrow(data)) for _, _, data in chunks)
        self._predictor = Predictor.plan(model, sample, keep=(), **_reading(config))

    def _process_chunk(self, start: int, end: int, data: Any, first: bool) -> None:
        prediction = self._predictor(as_arrow(data))
        ensemble = to_ensemble(prediction, self._grid)
        self._do_chunk_output(ensemble, start, end, first, data=data)
