"""Jobs of every kind outlast a server that goes away."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from closeup import AsyncClient, Client
from closeup._jobs.inner_models import InnerModels
from closeup.photos import PhotoJob
from closeup_cli.main import run
from support import cascades, folders
from support.checks import until
from support.serving import closeup_serve

WIDTHS = list(range(32, 112, 8))


def test_no_photo_is_lost(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Short, so that the usual retries are spent long before the server is back.
    monkeypatch.setattr("closeup._transport.retries.back_off", lambda attempt: 0.3 * (attempt > 4))
    monkeypatch.setattr("closeup._transport.retries.RESTART_SECONDS", 120)
    paths = [folders.put(f"in/{width:03}.png", width) for width in WIDTHS]

    def blocking():
        with Client(grpc_url) as client:
            client.wait_until_ready()
            return list(client.predict_many(paths, concurrency=2))

    async def awaiting():
        async with AsyncClient(serving.server.http_url) as client:
            await client.wait_until_ready()
            return [each async for each in client.predict_many(paths, concurrency=2)]

    with closeup_serve(cascades.write_config(tmp_path)) as serving, ThreadPoolExecutor(3) as pool:
        grpc_url = serving.server.grpc_url
        with serving.connect() as served, closing(InnerModels(served.client)) as inner:
            for each in serving.instances_of("closeup_detector"):
                each.suspend()
            many = [pool.submit(blocking), pool.submit(asyncio.run, awaiting())]
            job = PhotoJob("in", out="r.csv", concurrency=2)
            summary = pool.submit(job.run, Client(grpc_url))
            until(lambda: served.metric("closeup_requests_in_flight") == 6)
            serving.process_of("tritonserver").kill()

            # As `closeup check` asks.
            assert "closeup_detector" in inner.counters()
        assert [[x.width for x in each.result()] for each in many] == [WIDTHS] * 2
        assert summary.result().ok
    assert [width for _, width in folders.widths("r.csv")] == WIDTHS


@pytest.mark.parametrize("truth", [["--yolo", "labels"], ["--classifier", "red"]])
def test_eval_waits_longer_than_the_retries_last(paint, paint_config, tmp_path, monkeypatch, truth):
    def describe_then_stop_serving(client):
        cascade = describe(client)
        draining.touch()
        return cascade

    def pause(attempt):
        attempts.append(attempt)
        if attempt == 9:
            draining.unlink(missing_ok=True)
        return 0

    describe, attempts = Client.describe, []
    monkeypatch.setattr(Client, "describe", describe_then_stop_serving)
    monkeypatch.setattr("closeup._transport.retries.back_off", pause)
    monkeypatch.chdir(tmp_path)
    folders.put("images/level 255/a.png")
    folders.write("labels/level 255/a.txt", b"0 .25 .25 .5 .5")
    flags = ["--config", str(paint_config), "--url", paint.server.grpc_url]
    with paint.draining() as draining:
        draining.unlink()
        assert run(["eval", "images", *truth, *flags]) == 0
    assert max(attempts) == 9
