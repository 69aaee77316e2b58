"""A local cluster's processes, seen from outside: where they listen, and that none is left behind."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

import gibbsflow as gf

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")

# No `if __name__ == "__main__"` guard, on purpose.
SCRIPT = """
import os, signal, sys, time
from gibbsflow._cluster.connect import connect
from gibbsflow._settings.machine import Machine

print("script started", flush=True)
with connect(Machine(device="cpu", workers=2)) as client:
    def workers():
        return set(client.run(os.getpid, on_error="ignore").values())

    if sys.argv[1] == "restart":
        os.kill(dead := min(workers()), signal.SIGKILL)
        while len(workers() - {dead}) < 2:
            time.sleep(0.05)
    before, caught = workers(), []
    busy = client.submit(time.sleep, 600)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, frame: caught.append(number))
    print("ready", flush=True)
    while len(caught) < 2:
        time.sleep(0.02)
    time.sleep(0.3)
    print("workers survived:", workers() == before, flush=True)
    raise KeyboardInterrupt
"""


@pytest.fixture
def start(tmp_path):
    """Run the script until its cluster is up. Returns the process, and all that it started."""
    started = []

    def start(mode):
        (tmp_path / "script.py").write_text(SCRIPT)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        script = psutil.Popen([sys.executable, tmp_path / "script.py", mode], start_new_session=True, **pipes)
        started.append(script)
        assert [script.stdout.readline() for _ in range(2)] == ["script started\n", "ready\n"]
        children = script.children(recursive=True)
        assert len(children) >= 2
        return script, children

    yield start
    for script in started:
        if script.poll() is None:
            script.kill()


def assert_gone(processes):
    """An orphan that has exited stays a zombie where nothing reaps it, as in a container."""
    for process in processes:
        try:
            while process.status() != psutil.STATUS_ZOMBIE:
                psutil.wait_procs([process], timeout=0.05)
        except psutil.NoSuchProcess:
            pass


@pytest.mark.timeout(120)
def test_guardless_script_restart_loopback_and_group_signals(start):
    script, children = start("restart")
    sockets = [each for process in [script, *children] for each in process.net_connections()]
    listeners = [each.laddr.ip for each in sockets if each.status == "LISTEN"]
    assert listeners == ["127.0.0.1"] * 8  # Scheduler, dashboard, two nannies, two ports for each worker.
    for number in (signal.SIGINT, signal.SIGTERM):
        os.killpg(script.pid, number)
    out, err = script.communicate()
    assert out == "workers survived: True\n"
    assert err.startswith("Dask dashboard: http://127.0.0.1:")
    assert err.splitlines()[1].startswith("Traceback") and err.endswith("\nKeyboardInterrupt\n")
    assert_gone(children)


@pytest.mark.timeout(120)
def test_workers_die_with_a_killed_client(start):
    script, children = start("plain")
    script.kill()
    script.communicate()
    assert_gone(children)


def test_an_interrupted_command_saves_and_stops(documents, tmp_path, client):
    out = tmp_path / "out"
    flags = ["-o", out, "-k", "3", "--iterations", "1000000", "--workers", "2", "--device", "cpu", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, "-m", "gibbsflow", "run", documents, *flags]
    with psutil.Popen(command, start_new_session=True, **pipes) as job:
        try:
            log = (json.loads(line) for line in job.stderr)
            assert any(line.get("event") == "progress" for line in log)
            children = job.children(recursive=True)
            with pytest.raises(gf.InputError, match="another gibbsflow run"):
                gf.run(documents, out, topics=4, client=client)
            os.killpg(job.pid, signal.SIGINT)
            last = list(log)[-1]
            assert (job.wait(), last["exit_status"], job.stdout.read()) == (1, 1, "")
        finally:
            if job.poll() is None:
                job.kill()
    assert_gone(children)
    assert sorted(os.listdir(out)) == ["corpus", "model.checkpoint"]


def test_in_a_notebook(documents, tmp_path, monkeypatch):
    from jupyter_client.manager import start_new_kernel

    for name in ("JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(name, str(tmp_path / "jupyter"))
    cell = f"""
import gibbsflow as gf, multiprocessing
model = gf.run({str(documents)!r}, "out", topics=3, iterations=20, workers=2, tokenizer=lambda text: text.split())
print(model.topics.num_rows, multiprocessing.active_children())
"""
    manager, kernel = start_new_kernel(cwd=tmp_path)
    messages = []
    try:
        reply = kernel.execute_interactive(cell, output_hook=messages.append, timeout=200)
    finally:
        kernel.stop_channels()
        manager.shutdown_kernel(now=True)
    assert reply["content"]["status"] == "ok", "\n".join(reply["content"]["traceback"])
    streams = {"stdout": "", "stderr": ""}
    for message in messages:
        if message["msg_type"] == "stream":
            streams[message["content"]["name"]] += message["content"]["text"]
    assert streams["stdout"] == "3 []\n"
    assert streams["stderr"].count("Dask dashboard") == 1 and "distributed" not in streams["stderr"]
    bars = [each["content"]["data"] for each in messages if each["msg_type"] == "update_display_data"]
    assert "Iteration 20/20" in bars[-1]["text/html"]
