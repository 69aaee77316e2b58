import json
import re
import shlex

import numpy as np
import pytest

import gibbsflow as gf
from gibbsflow._cli import culda, main
from gibbsflow._cluster import gpus

LINE = r"Iteration +(\d+): +\d+\.\d\d sec, \d+\.\d\d sec, logLikelyhood = (-\d+\.\d{8}), \d+\.\d{3} M"


def prepared(folder, prefix="x"):
    return {file.name.removeprefix(prefix): file.read_bytes() for file in folder.glob(f"{prefix}.*")}


def by_the_book(text, chunks):
    """The layout, token by token."""
    documents = [line.split()[1:] for line in text.split(b"\n") if line.split()]
    words = list(dict.fromkeys(word for document in documents for word in document))
    share, stop, ends, files = -(-sum(map(len, documents)) // chunks), 0, [], {}

    def numbered(values):
        return b"".join(b"%d %d\n" % pair for pair in enumerate(values))

    for chunk in range(chunks):
        first = stop
        while stop < len(documents) and (stop == first or sum(map(len, documents[first:stop])) < share):
            stop += 1
        ends.append(stop)
        places = [[d for d in range(first, stop) for token in documents[d] if token == w] for w in words]
        suffix = chunk if chunks > 1 else ""
        files[f".word.idx{suffix}"] = numbered(np.cumsum([len(each) for each in places]))
        files[f".word.data{suffix}"] = np.array(sum(places, []), "<i4").tobytes()
    vocabulary = b"".join(b"%s %d\n" % (word, number) for number, word in enumerate(words))
    totals = numbered(np.cumsum([len(document) for document in documents]))
    return files | {".vocab": vocabulary, ".doc.idx": totals, ".chunk": numbered(ends)}


@pytest.mark.parametrize("seed", range(12))
def test_prepared_files_follow_the_layout(seed, read, batch_size, tmp_path):
    random = np.random.default_rng(seed)
    pieces = [b"a ", b"B\t", b"caf\xe9 ", b"e\xcc\x81 ", b"x\xa0y\x85 ", b" \x0b", b"\r", b"\n", b"\nn "]
    text = b"".join(pieces[n] for n in random.integers(len(pieces), size=60)) + b"\nempty\n" * (seed % 2)
    (tmp_path / "in").write_bytes(text)
    chunks = [1, 2, 3, 20][seed // 3]
    batch_size([5, 40, 2**24][seed % 3])
    assert main(["culda-format", str(tmp_path / "in"), str(tmp_path / "x"), str(chunks)]) == 0
    assert prepared(tmp_path) == by_the_book(text, chunks)
    found = read(tmp_path / "x", "culda", encoding="latin-1")
    expected = [sorted(line.split()[1:]) for line in text.split(b"\n") if line.split()]
    assert [sorted(word.encode("latin-1") for word in words) for words in found] == expected


@pytest.mark.parametrize(("prefix", "chunks"), [("one", []), ("one", ["0"]), ("three", ["3"])])
def test_byte_for_byte_with_the_original_program(prefix, chunks, shared, tmp_path):
    folder = shared / "data/formats/culda"
    assert main(["culda-format", str(folder / "input.txt"), str(tmp_path / "x"), *chunks]) == 0
    assert prepared(tmp_path) == prepared(folder, prefix)


def test_an_export_is_what_the_text_would_give(small, export, tmp_path):
    export(small, "culda", tmp_path / "x")
    assert prepared(tmp_path) == by_the_book(export(small, "culda-text", tmp_path / "in").read_bytes(), 1)


def test_bad_usage_writes_nothing(tmp_path, capsys):
    text, prefix = tmp_path / "in", str(tmp_path / "x")
    assert main(["culda-format", str(text), prefix]) == 2
    text.write_text("a cat\n")
    assert main(["culda-format", str(text), prefix, "1000000000"]) == 2
    assert main(["culda", "-i", prefix, "-o", prefix, "-k", "0"]) == 2
    assert main(["culda", "-i", prefix, "-o", prefix]) == 2
    assert "x.vocab does not exist" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [text]


def test_files_that_disagree_are_refused(small, read, export, tmp_path):
    export(small, "culda", tmp_path / "x")
    for document, message in [(9, "byte 0: document 9"), (2, "2 tokens of document 0")]:
        np.memmap(tmp_path / "x.word.data", "<i4", "r+")[0] = document
        with pytest.raises(gf.InputError, match=message):
            read(tmp_path / "x", "culda")


def test_more_gpus_than_are_present_are_reduced(monkeypatch, caplog):
    monkeypatch.setattr(gpus, "gpu_obstacle", lambda: None)
    monkeypatch.setattr(gpus, "visible_gpus", lambda: ["0", "1"])
    assert culda._machine(4) == {"device": "gpu", "workers": 2}
    assert "reduced to the 2 present" in caplog.text


def test_training_prints_each_iteration_and_saves_a_model(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    random, prefix = np.random.default_rng(0), str(tmp_path / "x")
    lines = (f"d{n} {' '.join(random.choice(list(['abcd', 'wxyz'][n % 2]), 30))}\n" for n in range(40))
    (tmp_path / "in").write_text("".join(lines))
    assert main(["culda-format", str(tmp_path / "in"), prefix, "3"]) == 0
    capsys.readouterr()
    flags = [*shlex.split("culda -g 2 -k 2 -t 25 -s 112 -a 0.05 -b 0.01 -c 3"), "-i", prefix, "-o", prefix]
    assert main(flags) == 0
    printed = capsys.readouterr()
    rows = [re.fullmatch(LINE, line).groups() for line in printed.out.splitlines()]
    assert [int(number) for number, _ in rows] == list(range(1, 26))
    assert float(rows[-1][1]) == pytest.approx(np.log(1 / 4), abs=0.05)  # two topics of four words each
    assert "CPU cores" in printed.err
    assert gf.load(prefix).topics["alpha"].to_pylist() == pytest.approx([0.05, 0.05], rel=1e-3)

    assert main([*flags, "--json"]) == 0  # A second run trains again, to the same numbers.
    again = [json.loads(line)["log_likelihood"] for line in capsys.readouterr().out.splitlines()]
    assert [f"{value:.8f}" for value in again] == [value for _, value in rows]
