"""A random sample of the distinct texts: those with the lowest hashes.

The sample of several samples is the sample of all their texts, so partitions make no difference.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from gibbsflow._preparing.scan import hash_strings, sizes_of
from gibbsflow._preparing.spill import load_table, save_table

MOST_TEXTS, FEWEST_TEXTS = 5000, 200
SAMPLE_BYTES = 3 * 2**20
"""The sample ends here, unless it would then have fewer than `FEWEST_TEXTS`."""

_START, _END = 48_000, 16_000  # the characters that stand for a longer text


def draw_sample(texts: pa.Array, seed: int) -> pa.Table:
    """`hash`, `bytes` and `text`, in random order."""
    hashes, sizes = hash_strings(texts, seed), sizes_of(texts).clip(max=_START + _END)
    rows = _lowest(hashes, sizes)
    chosen = texts.take(rows)
    if (sizes[rows] == _START + _END).any():
        is_long = pc.greater(pc.utf8_length(chosen), _START + _END)
        long = chosen.filter(is_long)
        ends = pc.utf8_slice_codeunits(long, 0, _START), pc.utf8_slice_codeunits(long, -_END)
        shortened = pc.binary_join_element_wise(*ends, pa.scalar("\n", chosen.type))
        chosen = pc.replace_with_mask(chosen, is_long, shortened)
    return pa.table({"hash": hashes[rows], "bytes": sizes[rows], "text": chosen})


def merge_samples(work: UPath, paths: list[UPath]) -> UPath:
    table = pa.concat_tables(map(load_table, paths))
    return save_table(table.take(_lowest(table["hash"].to_numpy(), table["bytes"].to_numpy())), work)


def _lowest(hashes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The rows of the sample."""
    rows = np.arange(len(hashes))
    ordered = np.sort(hashes)  # Sorting rows is far slower, so that is left for those that have a chance.
    if len(higher := ordered[1:][ordered[1:] != ordered[:-1]]) > MOST_TEXTS:
        rows = rows[hashes <= higher[MOST_TEXTS]]
    rows = rows[np.unique(hashes[rows], return_index=True)[1]]
    rows = rows[sizes[rows] > 0][:MOST_TEXTS]
    fitting = np.searchsorted(np.cumsum(sizes[rows]), SAMPLE_BYTES)
    return rows[: max(fitting, FEWEST_TEXTS)]
