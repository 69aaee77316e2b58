"""LDA topic models by Gibbs sampling on Dask.

The names in ``__all__`` are the whole public surface. Each loads on first use, so importing this
package is quick and touches no GPU.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from gibbsflow import _logs  # noqa: F401  (shows log messages by default)
from gibbsflow._errors import InputError, RunError
from gibbsflow._version import __version__ as __version__

if TYPE_CHECKING:
    from gibbsflow._api.export import export
    from gibbsflow._api.plot import plot_effects, plot_topics, plot_trends
    from gibbsflow._api.signatures import (
        choose_k,
        edit,
        effects,
        evaluate,
        infer,
        prepare,
        report,
        run,
        stability,
        train,
    )
    from gibbsflow._corpus.corpus import Corpus
    from gibbsflow._demo.speeches import demo_speeches
    from gibbsflow._estimator.lda import LDA
    from gibbsflow._model.model import Model, load

__all__ = [
    "Corpus",
    "InputError",
    "LDA",
    "Model",
    "RunError",
    "choose_k",
    "demo_speeches",
    "edit",
    "effects",
    "evaluate",
    "export",
    "infer",
    "load",
    "plot_effects",
    "plot_topics",
    "plot_trends",
    "prepare",
    "report",
    "run",
    "stability",
    "train",
]

_HOMES = {
    "Corpus": "_corpus.corpus",
    "LDA": "_estimator.lda",
    "Model": "_model.model",
    "choose_k": "_api.choose_k",
    "demo_speeches": "_demo.speeches",
    "edit": "_api.edit",
    "effects": "_api.effects",
    "evaluate": "_api.evaluate",
    "export": "_api.export",
    "infer": "_api.infer",
    "load": "_model.model",
    "plot_effects": "_api.plot",
    "plot_topics": "_api.plot",
    "plot_trends": "_api.plot",
    "prepare": "_api.prepare",
    "report": "_api.report",
    "run": "_api.run",
    "stability": "_api.stability",
    "train": "_api.train",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'gibbsflow' has no attribute {name!r}")
    return getattr(_import_module(f"gibbsflow.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
