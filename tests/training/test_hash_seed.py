"""Python's string hashing must not reach the model."""

import os
import subprocess
import sys

import pytest

import gibbsflow as gf


@pytest.mark.slow
def test_two_hash_seeds_with_words_tied_at_the_cap(tmp_path, same):
    words = [first + second for first in "bcdfgh" for second in ("aaa", "eee", "ooo")]
    (tmp_path / "in.txt").write_text("".join(" ".join(words[n:] + words[:n]) + "\n" for n in range(18)))
    flags = [
        "--max-words",
        "7",
        "--max-df",
        "1",
        "-k",
        "3",
        "--iterations",
        "5",
        "--seed-words",
        "x=baaa,beee",
    ]
    command = [sys.executable, "-m", "gibbsflow", "run", tmp_path / "in.txt", *flags, "--device", "cpu", "-o"]
    runs = [subprocess.Popen([*command, tmp_path / n], env=os.environ | {"PYTHONHASHSEED": n}) for n in "12"]
    assert [run.wait() for run in runs] == [0, 0]
    one, other = (gf.load(tmp_path / n / "model") for n in "12")
    assert len(one.vocabulary) == 7 and one.vocabulary.equals(other.vocabulary)
    same(one, other)
