"""The stretch of a document's text that each of its passages came from, for `--embed`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gibbsflow._preparing.treatment import Treatment
from gibbsflow_kernels.layout import offsets


def passage_texts(texts: pa.Array, counts: np.ndarray, treatment: Treatment) -> pa.Array:
    """Cut text d into `counts[d]` stretches that have about equally many tokens.

    Tokens do not record where they stood. So each text is split at its spaces, and at the full stops and
    commas of scripts without spaces, and those pieces are tokenised one by one.
    """
    lists = pc.utf8_split_whitespace(pc.replace_substring_regex(texts, "([。，、！？])", r"\1 "))
    pieces, first_piece = lists.flatten(), offsets(pc.list_value_length(lists).to_numpy())
    tokens_before = treatment.drop_stop_words(treatment.tokenize("text", pieces, {}), None).offsets
    first_token = tokens_before[first_piece]

    parents = np.repeat(np.arange(len(texts)), counts)
    passage = np.arange(len(parents)) - offsets(counts)[parents]
    token = first_token[parents] + np.diff(first_token)[parents] * passage // counts[parents]
    holder = np.minimum(np.searchsorted(tokens_before, token, side="right") - 1, first_piece[parents + 1])
    starts = np.where(passage == 0, first_piece[parents], holder)
    return joined_texts(pieces, np.append(starts, len(pieces)))


def joined_texts(texts: pa.Array, bounds: np.ndarray) -> pa.Array:
    """One text for each `texts[bounds[i] : bounds[i + 1]]`."""
    return pc.binary_join(pa.LargeListArray.from_arrays(bounds, texts), pa.scalar(" ", texts.type))
