"""Starting, joining and surveying clusters."""

import contextlib
import ctypes
import io
import json
import logging
import os
import shutil
import socket
import subprocess
import sys
import time
import types
import urllib.request

import dask
import psutil
import pytest
from distributed import Client, LocalCluster

import gibbsflow
from gibbsflow import InputError, RunError
from gibbsflow._cluster import gpus, local
from gibbsflow._cluster import survey as surveying
from gibbsflow._cluster.connect import connect
from gibbsflow._cluster.runtime import Runtime
from gibbsflow._cluster.survey import survey
from gibbsflow._locations import locate
from gibbsflow._settings.machine import Machine

H100 = gpus.Driver("580.1", (13, 0), [gpus.GpuInfo("H100", 80 * 2**30)] * 2)


def listening():
    return {each.laddr for each in psutil.Process().net_connections() if each.status == "LISTEN"}


@pytest.fixture
def driver(monkeypatch):
    """Call it to say what NVML would find."""
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return lambda found: monkeypatch.setattr(gpus, "find_driver", lambda: found)


def test_default_cluster(driver, caplog, tmp_path, monkeypatch):
    driver(None)
    monkeypatch.setattr(gpus, "_PCI_DEVICES", tmp_path)
    before, environment = listening(), dict(os.environ)
    with connect(Machine()) as client:
        assert {address.ip for address in listening() - before} == {"127.0.0.1"}
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert b"Dask" in direct.open(client.dashboard_link).read()
        assert b'href="gibbsflow"' in direct.open(client.dashboard_link.replace("status", "gibbsflow")).read()
        assert client.dashboard_link in caplog.text
        pool = survey(client, Machine(), [locate(tmp_path / "not" / "made")])
    (worker,) = pool.workers
    assert (pool.device, worker.threads, worker.host) == ("cpu", dask.system.CPU_COUNT, socket.gethostname())
    assert 0 < worker.memory == worker.host_memory <= psutil.virtual_memory().total
    (said,) = (record for record in caplog.records if getattr(record, "fields", {}) == {"device": "cpu"})
    assert said.getMessage() == "Running on CPU cores." and "NVIDIA" not in caplog.text
    assert listening() <= before and dict(os.environ) == environment


def test_only_dasks_messages_to_the_terminal_are_silenced(tmp_path, monkeypatch):
    terminal, file = logging.StreamHandler(io.StringIO()), logging.FileHandler(tmp_path / "log")
    for name in ("distributed", "bokeh", "program"):
        monkeypatch.setattr(logging.getLogger(name), "handlers", [terminal, file])
    with contextlib.closing(file):
        with connect(Machine(device="cpu")):
            logging.getLogger("program").warning("from the program")
            logging.getLogger("distributed.worker").error("from Dask, during")
        logging.getLogger("distributed.worker").error("from Dask, after")
    assert terminal.stream.getvalue() == "from the program\nfrom Dask, after\n"
    assert "from Dask, during" in (tmp_path / "log").read_text()


@pytest.mark.parametrize("workers", [None, 1], ids=["in this process", "under a nanny"])
def test_a_local_cluster_never_runs_the_profiler(workers, monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED", "True")
    with (
        dask.config.set(
            {"distributed.worker.profile.enabled": True, "distributed.worker.profile.cycle": "50ms"}
        ),
        connect(Machine(device="cpu", workers=workers)) as client,
    ):
        if workers:
            client.restart()  # The new worker starts long after the cluster did.
        client.submit(lambda: time.sleep(0.3)).result()  # The profiler counts only Python's frames.
        assert client.profile()["count"] == 0
        assert client.profile(scheduler=True)["count"] == 0
        assert dask.config.get("distributed.worker.profile.enabled")


def test_a_dashboard_that_was_visited_stops_without_waiting(monkeypatch):
    """Dask 2026.7 calls `stop()` on the event loop, where Bokeh 3.10 raises rather than wait."""
    from bokeh.server.tornado import BokehTornado

    waits, stop = [], BokehTornado.stop
    monkeypatch.setattr(BokehTornado, "stop", lambda app, wait=True: waits.append(wait) or stop(app, False))
    with connect(Machine(device="cpu")) as client:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(client.dashboard_link).close()
    assert waits == [False]


def test_a_runtime_takes_its_cluster_and_its_lock_on_demand(caplog, tmp_path):
    job = locate(tmp_path / "job")
    with Runtime(Machine(device="cpu"), job=job) as runtime:
        assert runtime.joined_client() is None and "dashboard" not in caplog.text and not job.exists()
        client = runtime.client()
        assert runtime.client() is client and client.submit(abs, -1).result() == 1
        with pytest.raises(InputError, match="is locked"), Runtime(Machine(), job=job) as other:
            other.lock()
    assert client.status == "closed" and not job.exists()


def test_join_by_address_and_by_file(client, tmp_path):
    client.write_scheduler_file(str(tmp_path / "scheduler.json"))
    client.scheduler_file = None
    for given in ({"scheduler": client.scheduler.address}, {"scheduler_file": tmp_path / "scheduler.json"}):
        with connect(Machine.take(given)) as joined:
            pool = survey(joined, Machine(device="cpu"), [])
        assert [worker.address for worker in pool.workers] == sorted(client.nthreads())
    assert client.submit(abs, -1).result() == 1


def test_bad_ways_to_join(client, tmp_path):
    with socket.socket() as closed, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        for given, error, message in [
            ({"scheduler": f"tcp://127.0.0.1:{port}"}, RunError, "No Dask scheduler answered"),
            ({"scheduler": f"tls://127.0.0.1:{port}"}, InputError, "certificates"),
            ({"scheduler": f"nonsense://127.0.0.1:{port}"}, InputError, "looks like tcp://"),
            ({"scheduler_file": tmp_path / "absent"}, InputError, "does not exist"),
            ({"scheduler": "a", "scheduler_file": "b"}, InputError, "not both"),
        ]:
            with pytest.raises(error, match=message), connect(Machine.take(given)):
                pass
    with pytest.raises(InputError, match="not str"), connect(Machine(), "tcp://127.0.0.1:1"):
        pass


def test_a_cluster_without_workers_is_waited_for(caplog):
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
        "silence_logs": False,
    }
    with (
        LocalCluster(n_workers=0, processes=False, protocol="tcp", **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        with (
            dask.config.set({surveying.WAIT_KEY: "0.2s"}),
            pytest.raises(RunError, match="no workers for 0.2 s"),
        ):
            survey(client, Machine(), [])
        cluster.scale(1)
        assert len(survey(client, Machine(), []).workers) == 1
    assert "Waiting up to 0.2 s" in caplog.text


def test_workers_that_differ_from_the_client(tmp_path):
    """One real worker process, changed step by step."""
    in_memory = locate("memory://only-here/corpus")
    in_memory.write_text("")
    environment = dict(os.environ)
    with pytest.raises(ZeroDivisionError), connect(Machine(device="cpu", workers=1)) as client:
        (pid,) = client.run(os.getpid).values()
        with pytest.raises(InputError, match="cannot see memory://only-here/corpus"):
            survey(client, Machine(), [in_memory])
        with pytest.raises(InputError, match="cannot see memory://only-here/.out"):
            gibbsflow.prepare(["cat dog"], "memory://only-here/out", client=client)
        (text := locate("memory://only-here/texts.txt")).write_text("cat dog\n")
        with pytest.raises(InputError, match="memory://only-here/texts.txt"):
            gibbsflow.prepare(str(text), tmp_path / "corpus", client=client)
        for change, message in [
            ("sys.modules['numba'] = None", "lacks numba"),
            ("sys.modules['gibbsflow'].__version__ = '0.0.1'", "has gibbsflow 0.0.1"),
            (
                "sys.modules['gibbsflow'] = None",
                f"has no gibbsflow.*Install gibbsflow {gibbsflow.__version__}",
            ),
        ]:
            client.run(lambda code: exec(f"import sys; {code}"), change)
            with pytest.raises(InputError, match=message), connect(Machine(), client):
                pass
        raise ZeroDivisionError
    assert dict(os.environ) == environment and not psutil.pid_exists(pid)


def test_memory_is_counted_up_to_where_dask_would_pause(client, monkeypatch):
    rules = [worker.memory_manager for worker in client.cluster.workers.values()]
    monkeypatch.setattr(psutil.Process, "memory_info", lambda process: types.SimpleNamespace(rss=3000))
    for each in rules:
        monkeypatch.setattr(each, "memory_limit", 10_000)
    pool = survey(client, Machine(device="cpu"), [])
    assert [worker.host_memory for worker in pool.workers] == [3 * (8000 - 3000)] * 3


def test_the_workers_hardware_picks_the_device(client, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "gibbsflow")
    shared = gpus.OpenGpu("H100", 80, "uuid", 132)
    answers = iter([shared, "CuPy is not installed", shared])
    monkeypatch.setattr(surveying, "open_gpu", lambda: next(answers))
    pool = survey(client, Machine(), [])
    assert pool.device == "gpu"
    assert [(worker.hardware, worker.memory) for worker in pool.workers] == [("H100", 40)] * 2
    assert "Running on the GPU: H100" in caplog.text and "Leaving out 1" in caplog.text
    monkeypatch.setattr(surveying, "open_gpu", lambda: "CuPy is not installed")
    with pytest.raises(InputError, match="CuPy is not installed"):
        survey(client, Machine(device="gpu"), [])


def test_gpus_of_one_host_are_told_apart_and_the_best_come_first(client, monkeypatch):
    found = [("MIG 1g", 10, "a", 16), ("MIG 3g", 5, "b", 60), ("MIG 3g", 40, "c", 60)]
    answers = iter(gpus.OpenGpu(*each) for each in found)
    monkeypatch.setattr(surveying, "open_gpu", lambda: next(answers))
    workers = survey(client, Machine(), []).workers
    assert [(worker.gpu_uuid, worker.memory) for worker in workers] == [("c", 40), ("b", 5), ("a", 10)]


@pytest.mark.parametrize(
    ("found", "visible", "reason"),
    [
        (None, None, "no NVIDIA driver"),
        (H100._replace(gpus=[]), None, "finds no GPU"),
        (H100, "", "hides every GPU"),
        (H100, "-1,0", "hides every GPU"),
        (H100._replace(cuda=(11, 8)), None, "older than CUDA 12"),
        (H100._replace(cuda=(12, 4)), "1", r'pip install "gibbsflow\[cuda12\]"'),
        (H100, None, r'pip install "gibbsflow\[cuda13\]"'),
    ],
)
def test_device_gpu_says_why_not(driver, monkeypatch, found, visible, reason):
    driver(found)
    monkeypatch.setitem(sys.modules, "cupy", None)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    with pytest.raises(InputError, match=reason), connect(Machine(device="gpu")):
        pass


@pytest.mark.parametrize(("found", "reason"), [(None, "no NVIDIA driver"), (H100, "there is a GPU (H100)")])
def test_the_log_says_why_a_gpu_is_not_used(client, driver, monkeypatch, caplog, tmp_path, found, reason):
    caplog.set_level(logging.INFO, "gibbsflow")
    driver(found)
    (tmp_path / "0000:01:00.0").mkdir()
    (tmp_path / "0000:01:00.0" / "vendor").write_text("0x1af4\n" if found else "0x10de\n")
    monkeypatch.setattr(gpus, "_PCI_DEVICES", tmp_path)
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert survey(client, Machine(), []).device == "cpu"
    assert f"Running on CPU cores, because {reason}" in caplog.text


def test_gpus_get_a_worker_each(driver, monkeypatch):
    driver(H100)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,GPU-abc")
    monkeypatch.setitem(sys.modules, "dask_cuda", types.SimpleNamespace(LocalCUDACluster=dict))
    for module in (gpus, local):
        monkeypatch.setattr(module, "find_spec", lambda name: True)
    monkeypatch.setattr(local, "CPU_COUNT", 16)
    assert local._choose_cluster(Machine()).func is LocalCluster  # NVML does not know the short form.
    monkeypatch.setattr(local, "free_memory", lambda: {"GPU-busy": 1, "GPU-idle": 80})
    options = local._choose_cluster(Machine())()
    assert options["CUDA_VISIBLE_DEVICES"] == ["1", "GPU-abc"]
    assert (options["n_workers"], options["threads_per_worker"]) == (2, 8)
    shared = local._choose_cluster(Machine(workers=9))
    assert shared.func is LocalCluster and shared.keywords["threads_per_worker"] == 2
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    assert local._choose_cluster(Machine(workers=1))()["CUDA_VISIBLE_DEVICES"] == ["GPU-idle"]


@pytest.mark.parametrize(
    ("cores", "visible", "given", "workers"),
    [
        (16, "0", {}, 4),
        (20, "0,1", {}, 4),
        (12, "0,1", {}, None),
        (16, "", {}, None),
        (16, "0", {"device": "cpu"}, None),
        (16, "0", {"workers": 1}, 1),
        (16, "0", {"scheduler": "tcp://127.0.0.1:1"}, None),
    ],
)
def test_workers_share_a_gpu_for_much_text(driver, monkeypatch, cores, visible, given, workers):
    driver(H100)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr(gpus, "find_spec", lambda name: True)
    monkeypatch.setattr(local, "CPU_COUNT", cores)
    with Runtime(Machine.take(given)) as runtime:
        runtime.expect_much_text()
        assert runtime.machine.workers == workers


@pytest.mark.skipif(sys.platform != "linux", reason="NCCL needs Linux")
def test_what_a_worker_prints_goes_to_standard_error(capfd):
    """NCCL_DEBUG prints from C, and would land among the results of --json."""
    with connect(Machine(device="cpu", workers=1)) as client:
        client.run(lambda: ctypes.CDLL(None).puts(b"NCCL INFO"))
    printed = capfd.readouterr()
    assert not printed.out and "NCCL INFO" in printed.err


def test_preparing_starts_no_process_for_a_gpu(driver, monkeypatch, tmp_path):
    driver(H100)
    monkeypatch.setattr(gpus, "find_spec", lambda name: True)
    monkeypatch.delattr(local, "LocalNanny")
    assert len(gibbsflow.prepare([["cat", "dog"], ["emu"]], tmp_path / "corpus")) == 2


# The driver's library, with four GPUs: A is sound, B is barred, C is split by MIG, and D is sound.
NVML = """
#include <string.h>
enum { OK = 0, NOT_SUPPORTED = 3, NO_PERMISSION = 4, NOT_FOUND = 6 };
int nvmlInitWithFlags(unsigned flags) { return INIT_STATUS; }
int nvmlSystemGetCudaDriverVersion(int *version) { *version = 12040; return OK; }
int nvmlSystemGetDriverVersion(char *text, unsigned size) { strncpy(text, "550.54", size); return OK; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 4; return OK; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, char **handle) {
    static char *names[] = {"A", "B", "C", "D"};
    *handle = names[index];
    return index == 1 ? NO_PERMISSION : OK;
}
int nvmlDeviceGetHandleByUUID(char *uuid, char **handle) { return NOT_FOUND; }
int nvmlDeviceGetUUID(char *handle, char *text, unsigned size) { strncpy(text, handle, size); return OK; }
int cuDeviceGetUuid_v2(char *octets, int device) { memset(octets, 0, 16); octets[15] = device; return OK; }
int nvmlDeviceGetName(char *handle, char *text, unsigned size) { strncpy(text, handle, size); return OK; }
int nvmlDeviceGetCudaComputeCapability(char *handle, int *major, int *minor) {
    *major = 7, *minor = *handle == 'A' ? 0 : 5;
    return *handle == 'C' ? NOT_SUPPORTED : OK;
}
int nvmlDeviceGetMemoryInfo(char *handle, unsigned long long *total_free_used) {
    total_free_used[0] = total_free_used[1] = 1ULL << 36;
    return *handle == 'C' ? NO_PERMISSION : OK;
}
"""


@pytest.fixture
def with_fake_driver(tmp_path):
    """Runs code in a process of its own, as pynvml keeps the first library that it loads."""
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("needs Linux and a C compiler")

    def run(code, status=0, **environment):
        compiler = ["cc", "-shared", "-fPIC", f"-DINIT_STATUS={status}", "-xc", "-"]
        subprocess.run([*compiler, "-o", tmp_path / "libnvidia-ml.so.1"], input=NVML.encode(), check=True)
        (tmp_path / "libcuda.so.1").symlink_to("libnvidia-ml.so.1")
        inherited = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
        environment |= inherited | {"LD_LIBRARY_PATH": str(tmp_path)}
        code = f"import json; from gibbsflow._cluster import gpus\n{code}"
        return json.loads(subprocess.check_output([sys.executable, "-c", code], env=environment))

    return run


@pytest.mark.parametrize(
    ("status", "expected"),
    [(0, ["550.54", [12, 4], [["A", 2**36, [7, 0]], ["C", 0, None], ["D", 2**36, [7, 5]]]]), (9, None)],
    ids=["running", "not loaded"],
)
def test_the_driver_is_described(status, expected, with_fake_driver):
    assert with_fake_driver("print(json.dumps(gpus.find_driver()))", status) == expected


def test_a_uuid_is_read_whole(with_fake_driver):
    found = with_fake_driver(
        "print(json.dumps([gpus.free_memory(), gpus._uuid(1)]))", CUDA_VISIBLE_DEVICES="0"
    )
    assert found == [{"A": 2**36}, "00000000-0000-0000-0000-000000000001"]


START_CLUSTER = """
from gibbsflow._cluster.connect import connect
from gibbsflow._settings.machine import Machine
gpus.find_spec = lambda name: None  # No CuPy, which would load the real driver.
with connect(Machine(workers=WORKERS)) as client:
    print(client.submit(abs, -1).result())
"""


@pytest.mark.parametrize(
    ("visible", "workers"),
    [("2", None), pytest.param("GPU-8932f937", 1, marks=pytest.mark.slow)],
    ids=["split by MIG", "a short UUID"],
)
def test_a_cluster_starts_beside_a_gpu_that_nvml_will_not_tell_of(visible, workers, with_fake_driver):
    assert with_fake_driver(START_CLUSTER.replace("WORKERS", str(workers)), CUDA_VISIBLE_DEVICES=visible) == 1


def test_a_profiler_that_can_freeze_its_worker_is_named(client, caplog):
    at_risk = sys.version_info < (3, 11, 12)
    for enabled in False, True:
        with dask.config.set({"distributed.worker.profile.enabled": enabled}), connect(Machine(), client):
            assert ("runs Dask's profiler on Python 3.11" in caplog.text) == (enabled and at_risk)
