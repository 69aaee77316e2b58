"""The manual's service and queries do what it says, while nights are added."""

import asyncio
import re
from pathlib import Path

import numpy as np
import pytest
from aiohttp.test_utils import TestClient, TestServer

import gibbsflow as gf

duckdb = pytest.importorskip("duckdb")
DOCS = Path(__file__).parents[2] / "docs"


def recipe(page, holding):
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    return next(code for code in blocks if holding in code)


def ask_the_service(folder, conversation):
    """Starts the manual's service on loopback, and awaits `conversation` with a client of it."""
    names = {"__name__": "service"}
    exec(recipe("service.md", "class Service"), names)

    async def serve():
        server = TestServer(names["application"](folder, refresh_seconds=0.02), host="127.0.0.1")
        async with TestClient(server) as client:
            await conversation(client)

    asyncio.run(serve())


async def weights(client, texts):
    reply = await client.post("/infer", json=texts)
    assert reply.status == 200
    return np.array((await reply.json())["weights"])


def test_the_service_answers_while_its_model_is_replaced(job):
    texts = ["fruit1 fruit2 fruit3"]
    fruit = job.night().infer(texts).argmax()

    async def conversation(client):
        nights = asyncio.create_task(asyncio.to_thread(lambda: [job.night() for _ in range(2)]))
        while not (await asyncio.wait([nights], timeout=0.02))[0]:
            assert (await weights(client, texts)).argmax() == fruit
        await nights
        edited = await asyncio.to_thread(gf.edit, job.out, drop=[int(fruit)])
        while (await weights(client, texts))[0, fruit]:
            await asyncio.sleep(0.02)
        assert np.array_equal(await weights(client, texts), edited.infer(texts))

    ask_the_service(job.out / "model", conversation)


def test_the_service_takes_only_a_list_of_texts(unnamed, tmp_path):
    (tmp_path / "own.txt").write_text("fruit1 fruit2 fruit3")

    async def conversation(client):
        for body in b"", b"[", b"\xff", b'"fruit1"', b'{"text": ["fruit1"]}', b"[1]", b'[["fruit1"]]':
            reply = await client.post("/infer", data=body)
            assert reply.status == 400 and (await reply.json())["error"], body
        assert not (await weights(client, [str(tmp_path / "own.txt"), "", "\ud800"])).any()
        assert not (await weights(client, [str(tmp_path / "own.txt")])).any()
        assert len(await weights(client, [])) == 0

    ask_the_service(unnamed / "model", conversation)


def test_a_table_takes_each_row_once(job, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    job.out = tmp_path / "news"
    for _ in range(2):
        ids = job.night(time_column="date").document_topics["id"].to_pylist()
        exec(recipe("nightly.md", "warehouse"), {"duckdb": duckdb})
    with duckdb.connect("warehouse.duckdb") as warehouse:
        assert sorted(warehouse.sql("SELECT id FROM documents").fetchall()) == [
            (each,) for each in sorted(ids)
        ]
