"""Progress and log messages, with and without someone watching."""

import io
import json
import logging
import sys

import numpy as np
import pytest

from gibbsflow._cli import main
from gibbsflow._logs import lines, logger, printable
from gibbsflow._progress import progress


def sweep():
    with progress(1000, done=10) as show:
        for iteration in range(11, 1001):
            show(iteration, np.float32(2.5e9), -8.125 if iteration == 500 else None)


def test_plain_lines_are_throttled(capsys, monkeypatch):
    monkeypatch.setattr(lines, "always", True)
    monkeypatch.setattr("gibbsflow._progress.SECONDS_BETWEEN_LINES", 1e6)
    sweep()
    assert capsys.readouterr() == (
        "",
        "Iteration 11/1000: 2.5 G tokens/s\nIteration 1000/1000: 2.5 G tokens/s, log-likelihood -8.125\n",
    )


def test_json_lines_are_strict(capsys, monkeypatch):
    monkeypatch.setattr(lines, "always", True)
    monkeypatch.setattr(lines, "as_json", True)
    with progress(2) as show:
        show(np.int64(2), np.float32(4), float("nan"))
    line = json.loads(capsys.readouterr().err)
    assert [line[key] for key in ("iteration", "tokens_per_second", "log_likelihood")] == [2, 4, None]


def test_a_terminal_gets_a_bar_unless_silenced(monkeypatch, caplog):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with progress(1000) as show:
        show(1, 1e6, None)
        show(2, 1e6, -8.0)
        show(1000, 1e6, None)
    assert "━" in terminal.getvalue() and "1.0 M tokens/s, log-likelihood -8.000" in terminal.getvalue()
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    caplog.set_level(logging.WARNING, "gibbsflow")
    sweep()
    assert terminal.getvalue() == ""


def test_time_left_follows_the_pace(monkeypatch, caplog):
    clock = [0.0]
    monkeypatch.setattr("gibbsflow._progress.time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    with progress(100) as show:
        for clock[0], iteration in [(60, 10), (80, 20), (100, 10), (130, 20)]:  # Set-up, then a recovery.
            show(iteration, 1, None)
    assert [record.fields["seconds_left"] for record in caplog.records] == [None, 160, 160, 240]
    assert "0:04:00 left" in caplog.text


def test_messages_show_once_and_stay_text(capsys, monkeypatch):
    logger.warning("shown by the application's own handler")
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logger, "handlers", [lines])
    logger.warning("%s", "\x1b[2J[red]café\r")
    assert capsys.readouterr().err == "Warning: \\x1b[2J[red]café\\r\n"
    assert printable("\x9b\u202e\udc80 می\u200cخواهم") == "\\x9b\\u202e\\udc80 می\u200cخواهم"


@pytest.mark.parametrize("end", ["\n", "\r\n", "\x0b", "\x0c", "\x1e", "\x85", "\u2028", "\u2029"], ids=ascii)
def test_a_files_name_cannot_forge_a_line(end, tmp_path, monkeypatch, capsys, caplog):
    name = tmp_path / f"absent{end}Error: forged"
    assert main(["topics", str(name)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert f"absent{ascii(end)[1:-1]}Error: forged" in line
    assert len(caplog.text.splitlines()) == 1  # An application's own handler is as safe.

    monkeypatch.setenv("GIBBSFLOW_TRACEBACK", "1")
    assert main(["topics", str(name)]) == 2
    _, *traceback = capsys.readouterr().err.splitlines()
    assert traceback and all(line.startswith("    ") for line in traceback)


@pytest.mark.parametrize(
    ("template", "values", "in_python"),
    [
        (
            "--cluster names it, and --cluster none does not.",
            (),
            '`cluster` names it, and cluster="none" does not.',
        ),
        ("Try --max-df 0.1, or --topics %d.", (7,), "Try max_df=0.1, or topics=7."),
        (
            "Give --covariates %r or --start-from %s.",
            ("a", "b"),
            """Give covariates='a' or start_from="b".""",
        ),
        (
            "%s is read. See `gibbsflow edit --undo`.",
            ("a --b",),
            "a --b is read. See `gibbsflow edit --undo`.",
        ),
    ],
)
def test_advice_has_flags_for_a_command_and_keywords_for_python(template, values, in_python, monkeypatch):
    record = logging.makeLogRecord({"msg": template, "args": values, "levelno": logging.INFO})
    assert lines.format(record) == in_python
    monkeypatch.setattr(lines, "always", True)
    assert lines.format(record) == template % values
