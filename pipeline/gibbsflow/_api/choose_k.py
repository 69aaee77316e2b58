"""`gibbsflow.choose_k`."""

from typing import Any

from distributed import Client

from gibbsflow._api.arguments import path_of
from gibbsflow._corpus.corpus import Corpus
from gibbsflow._evaluation.choose_k import compare_sizes
from gibbsflow._locations import Location
from gibbsflow._outages import reporting_outages
from gibbsflow._report.notebook import Findings


@reporting_outages()
def choose_k(
    corpus: Corpus | Location, output: Location, *, client: Client | None = None, **settings: Any
) -> dict[str, Any]:
    """Train a model for each number in `topics`, as `output/k-N`, and recommend one.

    `settings` are the flags of `gibbsflow choose-k`, with underscores. Returns the `recommended` number, the
    `rule`, the paths of that `model` and of the `plot`, and a table of the `candidates`.
    """
    return Findings(compare_sizes(path_of(corpus), output, settings, client))
