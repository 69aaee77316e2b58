"""`gibbsflow.export`."""

from upath import UPath

from gibbsflow._api.corpus import Corpus
from gibbsflow._api.model import Model
from gibbsflow._locations import Location, locate
from gibbsflow._outages import reporting_outages
from gibbsflow._output.export.export import open_either, write_export


@reporting_outages()
def export(
    source: Model | Corpus | Location, output: Location, *, format: str, subtopics: bool = False
) -> list[UPath]:
    """Write a model or a corpus for another tool, and return the files written.

    A model becomes a folder of `csv` or of `mallet` files, or one `pyldavis` JSON file. A corpus takes the
    formats that `gibbsflow export --help` lists. With `subtopics`, `mallet` and `pyldavis` get the
    sub-topics in place of the topics.
    """
    opened = source._stored if isinstance(source, Model | Corpus) else open_either(locate(source))
    return write_export(opened, locate(output), format, subtopics)
