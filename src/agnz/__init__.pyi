from . import analysis as analysis
from . import catalogue as catalogue
from . import pipeline as pipeline
from . import plots as plots
from .analysis import absorption as absorption
from .analysis import compare as compare
from .analysis import completeness as completeness
from .analysis import evaluate as evaluate
from .analysis import lf as lf
from .analysis import nz as nz
from .analysis import select as select
from .core.errors import AgnzError as AgnzError
from .core.flags import Quality as Quality
from .core.threads import set_threads as set_threads
from .crossmatch import match as match
from .examples import example as example
from .mixture.estimator import ExtremeDeconvolution as ExtremeDeconvolution
from .models import Model as Model
from .models import Prediction as Prediction
from .models import load as load
from .models.simulate import simulate as simulate
from .photometry import read_photometry as read_photometry
from .pipeline import predict_file as predict_file
from .plots import report as report
from .training import adapt as adapt
from .training import train as train

__version__: str
