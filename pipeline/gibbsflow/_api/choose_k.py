"""`gibbsflow.choose_k`."""

from typing import Any

from distributed import Client

from gibbsflow._api.arguments import path_of
from gibbsflow._corpus.corpus import Corpus
from gibbsflow._evaluation.choose_k import compare_sizes
from gibbsflow._locations import Location
from gibbsflow._outages import reporting_outages
from gibbsflow._report.notebook import Findings
from gibbsflow._settings.evaluation import Candidates, Evaluation
from gibbsflow._settings.job import TRAIN_GROUPS
from gibbsflow._settings.keywords import takes
from gibbsflow._settings.machine import Machine
from gibbsflow._steering.codebook import with_codebook


@takes(Candidates, Evaluation, *TRAIN_GROUPS, Machine, leaving_out=["start_from"])
@reporting_outages()
def choose_k(
    corpus: Corpus | Location, output: Location, *, client: Client | None = None, **settings: Any
) -> dict[str, Any]:
    """Train a model for each number in `topics`, as `output/k-N`, and recommend one.

    Returns the `recommended` number, the `rule`, the paths of that `model` and of the `plot`, and a table of
    the `candidates`.
    """
    return Findings(compare_sizes(path_of(corpus), output, with_codebook(settings), client))
