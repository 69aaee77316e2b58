"""`gibbsflow.effects`."""

from typing import Any

import pyarrow as pa
from distributed import Client

from gibbsflow._api.arguments import stored_model
from gibbsflow._effects.effects import run_effects
from gibbsflow._errors import InputError
from gibbsflow._export.spreadsheet import write_csv
from gibbsflow._locations import Location, locate
from gibbsflow._model.model import Model
from gibbsflow._outages import reporting_outages
from gibbsflow._report.notebook import readable
from gibbsflow._settings.base import check
from gibbsflow._settings.effects import Effects
from gibbsflow._settings.keywords import takes
from gibbsflow._settings.machine import Machine
from gibbsflow._store.files import write_table
from gibbsflow._store.publish import publish_file

_WRITERS = {".csv": lambda path, table: write_csv(path, [table]), ".parquet": write_table}


@takes(Effects, Machine)
@reporting_outages()
def effects(
    model: Model | Location,
    formula: str = "",
    *,
    output: Location | None = None,
    client: Client | None = None,
    **settings: Any,
) -> pa.Table:
    """Regress each topic's share on a `formula` of kept columns, such as `"party + bs(year, df=5)"`.

    Returns a row for each `topic` and `term`, with the `estimate`, its `std_error`, a 95% interval from `low`
    to `high`, the `p_value`, and a `q_value` that allows for testing all the topics. The table is also
    written to `output`, a .csv or .parquet file, if that is given.
    """
    settings["formula"] = formula
    check(settings, Effects, Machine)
    stored = stored_model(model)
    if output is None:
        return readable(run_effects(stored, settings, client), stored.topics)
    path = locate(output)
    if path.suffix.lower() not in _WRITERS:
        raise InputError(f"Cannot write effects to {path}. Give a name that ends in .csv or .parquet.")
    if stored.path in path.parents:
        raise InputError(f"{path} is inside the model, whose folder is replaced whole. Choose another place.")
    with publish_file(path) as draft:
        table = run_effects(stored, settings, client)
        _WRITERS[path.suffix.lower()](draft, table)
    return readable(table, stored.topics)
