"""`gibbsflow.prepare`."""

from typing import Any

from distributed import Client

from gibbsflow._api.arguments import path_of
from gibbsflow._corpus.corpus import Corpus
from gibbsflow._locations import Location
from gibbsflow._outages import reporting_outages
from gibbsflow._preparing.prepare import plan
from gibbsflow._settings.base import refuse_unknown
from gibbsflow._settings.keywords import takes
from gibbsflow._settings.machine import Machine
from gibbsflow._settings.reading import PREPARE_GROUPS


@takes(*PREPARE_GROUPS, Machine)
@reporting_outages()
def prepare(source: Any, output: Location, *, client: Client | None = None, **settings: Any) -> Corpus:
    """Turn documents into a corpus at `output`, unless the one there is already up to date.

    `source` is a path, glob or URL, or a list of them; a list of texts or of token lists; a pandas, Arrow or
    Dask table; or a sparse matrix of counts. Without a `client`, a local cluster lasts for the call.
    """
    refuse_unknown(settings, *PREPARE_GROUPS, Machine)
    return Corpus(plan(path_of(source), output, settings).carry_out(client).path)
