"""The arguments of `pyLDAvis.prepare`, as one JSON object."""

import json
from collections.abc import Iterable
from typing import IO

import numpy as np
import pyarrow as pa
from upath import UPath

from gibbsflow._export.parts import dense_batches, number_rows, smoothed
from gibbsflow._formats.drafts import drafting
from gibbsflow._store.model import StoredModel


def write(model: StoredModel, output: UPath) -> list[UPath]:
    vocabulary, counts, priors = model.vocabulary, model.word_topic.T.tocsr(), model.priors
    fields = {
        "sort_topics": False,  # These two keep the topics' numbers.
        "start_index": 0,
        "vocab": vocabulary["word"].to_pylist(),
        "term_frequency": vocabulary["count"].to_pylist(),
        "doc_lengths": pa.concat_tables(model.document_parts(["tokens"]))["tokens"].to_pylist(),
    }
    topics = (counts[[topic]].toarray() + priors.beta for topic in range(model.size))
    with drafting() as drafts, drafts.text(output) as file:
        file.write(json.dumps(fields).removesuffix("}").encode())
        _write_matrix(file, "topic_term_dists", (row / row.sum() for row in topics))
        _write_matrix(file, "doc_topic_dists", (smoothed(*each, model) for each in dense_batches(model)))
        file.write(b"}\n")
    return [output]


def _write_matrix(file: IO[bytes], name: str, blocks: Iterable[np.ndarray]) -> None:
    before = f',\n"{name}": [\n'
    for block in blocks:
        file.write((before + "[" + "],\n[".join(number_rows(block, ",").to_pylist()) + "]").encode())
        before = ",\n"
    file.write(b"]")
