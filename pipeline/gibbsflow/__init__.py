"""LDA topic models by Gibbs sampling on Dask.

The names in ``__all__`` are the whole public surface. Each loads on first use, so importing this
package is quick and touches no GPU.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from gibbsflow import _logs  # noqa: F401  (shows log messages by default)
from gibbsflow._errors import InputError, RunError

if TYPE_CHECKING:
    from gibbsflow._corpus.corpus import Corpus
    from gibbsflow._corpus.prepare import prepare
    from gibbsflow._estimator.lda import LDA
    from gibbsflow._evaluation.choose_k import choose_k
    from gibbsflow._evaluation.evaluate import evaluate
    from gibbsflow._export.export import export
    from gibbsflow._inference.infer import infer
    from gibbsflow._job import run
    from gibbsflow._model.model import Model, load
    from gibbsflow._report.report import report
    from gibbsflow._training.train import train

__version__ = "0.1.0"
__all__ = [
    "Corpus",
    "InputError",
    "LDA",
    "Model",
    "RunError",
    "choose_k",
    "evaluate",
    "export",
    "infer",
    "load",
    "prepare",
    "report",
    "run",
    "train",
]

_HOMES = {
    "Corpus": "_corpus.corpus",
    "LDA": "_estimator.lda",
    "Model": "_model.model",
    "choose_k": "_evaluation.choose_k",
    "evaluate": "_evaluation.evaluate",
    "export": "_export.export",
    "infer": "_inference.infer",
    "load": "_model.model",
    "prepare": "_corpus.prepare",
    "report": "_report.report",
    "run": "_job",
    "train": "_training.train",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'gibbsflow' has no attribute {name!r}")
    return getattr(_import_module(f"gibbsflow.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
