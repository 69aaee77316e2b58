"""A random sample of the distinct texts: those with the lowest hashes.

The sample of several samples is the sample of all their texts, so partitions make no difference.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from gibbsflow._preparing.scan import hash_strings
from gibbsflow._preparing.spill import load_table, save_table

MOST_TEXTS, FEWEST_TEXTS = 5000, 200
SAMPLE_BYTES = 3 * 2**20
"""The sample ends here, unless it would then have fewer than `FEWEST_TEXTS`."""

_START, _END = 48_000, 16_000  # the characters that stand for a longer text


def draw_sample(texts: pa.Array, seed: int) -> pa.Table:
    """`hash`, `bytes` and `text`, in random order."""
    sizes = pc.binary_length(texts).fill_null(0).to_numpy().clip(max=_START + _END)
    table = _lowest(pa.table({"hash": hash_strings(texts, seed), "bytes": sizes, "text": texts}))
    chosen = table["text"].combine_chunks()
    if (table["bytes"].to_numpy() == _START + _END).any():
        is_long = pc.greater(pc.utf8_length(chosen), _START + _END)
        long = chosen.filter(is_long)
        ends = pc.utf8_slice_codeunits(long, 0, _START), pc.utf8_slice_codeunits(long, -_END)
        shortened = pc.binary_join_element_wise(*ends, pa.scalar("\n", chosen.type))
        chosen = pc.replace_with_mask(chosen, is_long, shortened)
    return table.set_column(2, "text", chosen)


def merge_samples(work: UPath, paths: list[UPath]) -> UPath:
    return save_table(_lowest(pa.concat_tables(map(load_table, paths))), work)


def _lowest(table: pa.Table) -> pa.Table:
    sizes = table["bytes"].to_numpy()
    rows = np.unique(table["hash"].to_numpy(), return_index=True)[1]
    rows = rows[sizes[rows] > 0][:MOST_TEXTS]
    fitting = np.searchsorted(np.cumsum(sizes[rows]), SAMPLE_BYTES)
    return table.take(rows[: max(fitting, FEWEST_TEXTS)])
