"""Flags and config files, and how a command ends. No cluster is needed."""

import json
import subprocess
import sys
from typing import Literal

import click
import pytest
from pydantic import Field

import gibbsflow
from gibbsflow import InputError, RunError
from gibbsflow._cli import COMMANDS, main
from gibbsflow._cli.config import read_config
from gibbsflow._cli.options import settings
from gibbsflow._cli.output import emit
from gibbsflow._settings.base import Settings
from gibbsflow._settings.job import JOB_GROUPS


class Example(Settings):
    size: int = Field(3, description="", json_schema_extra={"flags": ["-s", "--count"]})
    share: float | list[float] | None = None
    mode: Literal["a", "b"] = "a"
    loud: bool = False
    column: tuple[str, ...] = ()
    seeds: list[list[str]] | None = None
    names: dict[int, str] = {}
    guides: dict[str, list[str]] = {}
    hidden: int = Field(0, json_schema_extra={"flags": []})


def parse(line):
    command = click.command()(settings(Example)(lambda **given: given))
    return command.main(line.split(), standalone_mode=False)


def test_only_what_was_given_is_passed_on():
    assert parse("") == {}
    assert parse("-s 3 --share 0 --mode a --loud") == {"size": 3, "share": 0, "mode": "a", "loud": True}


def test_lists_and_dicts():
    given = parse("--column a,b --column c --seeds x,y --seeds z --names 1=p,q=r --guides war=army,navy")
    assert Example.take(given).model_dump(exclude_unset=True) == {
        "column": ("a,b", "c"),
        "seeds": [["x", "y"], ["z"]],
        "names": {1: "p,q=r"},
        "guides": {"war": ["army", "navy"]},
    }
    for line in ("--names 1", "--names 1=a --names 1=b", "--hidden 1"):
        with pytest.raises(click.UsageError):
            parse(line)


def test_no_two_groups_share_a_name():
    names = [name for group in JOB_GROUPS for name in group.model_fields]
    assert len(names) == len(set(names))


def test_help_loads_nothing_heavy():
    script = """
import sys
from gibbsflow._cli import COMMANDS, main
assert main(["--help"]) == main(["--version"]) == 0 and "pydantic" not in sys.modules
assert not any(main([name, "--help"]) for name in COMMANDS)
assert not {"cupy", "dask", "numba", "numpy", "pyarrow"} & set(sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert f"gibbsflow {gibbsflow.__version__}\n" in result.stdout
    assert result.stdout.count("--json  ") == len(COMMANDS) + 1


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (InputError("No such column."), 2, "No such column."),
        (RunError("The disk is full."), 1, "The disk is full."),
        (KeyboardInterrupt(), 1, "Interrupted."),
        (MemoryError(), 1, "Out of memory."),
        (KeyError("x"), 1, "Unexpected KeyError"),
    ],
)
def test_every_failure_is_one_message(monkeypatch, capsys, error, status, message):
    def fail(path):
        raise error

    monkeypatch.setitem(vars(gibbsflow), "load", fail)
    assert main(["topics", "model"]) == status
    out, err = capsys.readouterr()
    assert out == "" and err.startswith(f"Error: {message}") and err.count("\n") == 1
    assert main(["topics", "model", "--json"]) == status
    line = json.loads(capsys.readouterr().err)
    assert (line["level"], line["exit_status"]) == ("error", status) and line["message"].startswith(message)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trian", "Did you mean 'train'"),
        ("train c", "--output"),
        ("run -o out", "INPUT"),
        ("run --topcs 3", "--topics"),
    ],
)
def test_usage_errors(capsys, line, message):
    assert main([*line.split(), "--json"]) == 2
    assert message in json.loads(capsys.readouterr().err)["message"]


def test_users_words_stay_text(capsys):
    emit({}, ["[bold]a\x1b]0;title\x07\nb"])
    assert capsys.readouterr().out == "[bold]a\\x1b]0;title\\x07\\nb\n"


def test_doctor(client, capsys):
    assert main(["doctor", "--json", "--scheduler", client.scheduler.address]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["packages"]["gibbsflow"] == gibbsflow.__version__
    assert len(found["cluster"]["workers"]) == 3
    assert main(["doctor"]) == 0
    assert found["advice"] in capsys.readouterr().out


def test_config_paths_start_from_its_folder(tmp_path):
    (tmp_path / "stop.txt").touch()
    text = (
        "input = ['a/*.csv', 's3://b/c']\r\noutput = 'o'\r\nstop-words = 'stop.txt'\r\ntokenizer = 'bpe'\r\n"
    )
    (tmp_path / "job.toml").write_text(text, encoding="utf-8-sig")
    assert read_config(str(tmp_path / "job.toml")) == (
        [str(tmp_path / "a/*.csv"), "s3://b/c"],
        str(tmp_path / "o"),
        {"stop_words": str(tmp_path / "stop.txt"), "tokenizer": "bpe"},
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("topcis = 3", "Did you mean 'topics'"),
        ("inputs = ['a']", "Did you mean 'input'"),
        ("topics = 0", "topics .--topics. cannot be 0"),
        ("min_df = 1\nmin-df = 2", "given twice"),
        ("[train]\ntopics = 3", "top level"),
        ("input = 3", "in quotes"),
        ("output = ['a']", "in quotes"),
        ("\ntopics: 3", "line 2"),
        ("# caf\udce9", "not UTF-8"),
        (None, "Cannot read"),
    ],
)
def test_bad_config(tmp_path, text, message):
    if text is not None:
        (tmp_path / "job.toml").write_text(text, errors="surrogateescape")
    with pytest.raises(InputError, match=message) as caught:
        read_config(str(tmp_path / "job.toml"))
    assert "job.toml" in str(caught.value)
