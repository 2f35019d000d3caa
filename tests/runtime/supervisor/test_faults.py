"""One `closeup serve` lives through each kind of fault, in this order, and then stops."""

import shutil
import signal
import time

import psutil
import pytest

from closeup import Client, ServerError, UnavailableError
from closeup_runtime.supervisor import health
from closeup_server.embedded import guardian, python_backend
from support import cascades, mounts, photos, traps
from support.checks import assert_same, at_once, until
from support.serving import closeup_serve


def filled(colour):
    """The detector finds it, and the crop is all of this colour."""
    picture = photos.canvas((64, 64))
    picture.paste(colour, (8, 8, 56, 56))
    return photos.encode(picture)


GOOD = filled((200, 0, 0))
BREAKS, HANGS, GIVES_NAN = filled((255, 0, 0)), filled((0, 255, 0)), filled((0, 0, 255))


@pytest.fixture(scope="module")
def serving(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    config_file = cascades.write_config(folder)
    config_file.write_text(config_file.read_text() + "[limits]\nstall_seconds = 10")
    traps.set_in_classifier(folder / "red.onnx", breaks_on=0, hangs_on=1, gives_nan_on=2)
    with closeup_serve(config_file, "--host=127.0.0.2") as serving:
        yield serving


def assert_recovers(serving, request_in_flight, message):
    assert request_in_flight.result().status() == "StatusCode.UNAVAILABLE"
    assert next(x for x in serving.process.stderr if "Restarting" in x).startswith(message)
    assert not serving.is_ready()
    assert not health.is_ready(guardian.run_folder(serving.workspace))
    assert serving.process.stderr.readline() == "Triton is ready again.\n"
    assert health.is_ready(guardian.run_folder(serving.workspace))
    with serving.connect() as served:
        assert len(served.predict(GOOD).objects) == 1


def test_it_listens_on_the_address_that_was_asked_for(serving):
    sockets = [each for process in serving.family() for each in process.net_connections()]
    assert {each.laddr.ip.removeprefix("::ffff:") for each in sockets} == {"127.0.0.2"}


def test_a_crop_that_breaks_the_classifier_s_batch_fails_alone(serving):
    files = [GOOD, GOOD, BREAKS, GOOD, BREAKS, GOOD, GOOD]
    with serving.connect() as served:
        expected, sent = served.predict(GOOD), []
        # Held back until they have queued, so that each culprit has a neighbour.
        instances = serving.instances_of("closeup_network_red")
        for each in instances:
            each.suspend()
        before = served.metric("nv_inference_count", model="closeup_crop_red")
        for count, file in enumerate(files, 1):
            sent.append(served.send(file))
            until(
                lambda n=count: (
                    served.metric("nv_inference_count", model="closeup_crop_red") == before + n
                )
            )
        for each in instances:
            each.resume()
        outcomes = [each.result() for each in sent]
        retries = served.settled("closeup_retries_total")

    for file, outcome in zip(files, outcomes, strict=True):
        if file is GOOD:
            assert_same(outcome, expected)
        else:
            assert outcome.message().startswith("internal: ")
    # Two for each culprit, and at most two for each neighbour.
    assert 4 < retries <= 8


def test_our_own_fault_takes_one_line_of_the_log_and_shows_nothing_of_the_server(serving):
    with serving.connect() as served:
        retries = served.settled("closeup_retries_total")
        before = serving.server.log_path.read_text()
        error = served.send(GIVES_NAN, request_id="order 7").result()
        added = until(lambda: serving.server.log_path.read_text().removeprefix(before))
        # The network would give NaN again.
        assert served.settled("closeup_retries_total") == retries

    assert (
        error.message() == "internal: an inner model failed; the server's log has request 'order 7'"
    )
    (line,) = added.splitlines()
    assert "'order 7'" in line
    assert "red returned NaN" in line


def test_a_pause_of_the_whole_server_loses_nothing(serving):
    with serving.connect() as served:
        expected, family = served.predict(GOOD), serving.family()
        # Stopped first, so that Triton is sure to be waiting for it.
        held = serving.process_of("closeup_preprocess_0_0")
        held.suspend()
        sent = [served.send(GOOD, timeout=10_000_000) for _ in range(6)]
        until(lambda: served.metric("closeup_requests_in_flight") == 6)
        everyone = [psutil.Process(serving.process.pid), *family]
        for each in everyone:
            each.suspend()
        # Longer than both stall_seconds and the requests' timeout.
        time.sleep(11)
        for each in set(everyone) - {held}:
            each.resume()
        # Time for every watcher to look, while the requests are still open.
        time.sleep(1.5)
        held.resume()

        for each in sent:
            assert_same(each.result(), expected)
    assert set(serving.family()) == set(family)


def test_a_model_that_never_returns(serving):
    with serving.connect() as served:
        assert_recovers(serving, served.send(HANGS), "A model of closeup hangs")


def test_a_killed_model(serving):
    # Stopped first, so that the request is sure to be in its hands.
    with serving.connect() as served:
        process = serving.process_of("closeup_crop_red_0_0")
        process.suspend()
        request = served.send(GOOD)
        until(lambda: served.metric("closeup_pixels_in_flight"))
        process.kill()
        assert_recovers(serving, request, "The process of closeup_crop_red died")


def test_sigterm_finishes_what_was_accepted_and_takes_no_more(serving):
    with serving.connect() as served:
        expected = served.predict(GOOD)
        held = serving.process_of("closeup_preprocess_0_0")
        held.suspend()
        accepted = [served.send(GOOD) for _ in range(30)]
        until(lambda: served.metric("closeup_requests_in_flight") == 30)
        serving.process.send_signal(signal.SIGTERM)
        until(lambda: not health.is_ready(guardian.run_folder(serving.workspace)))
        late = served.send(GOOD).result()
        held.resume()

        for each in accepted:
            assert_same(each.result(), expected)
    assert (late.status(), late.message()[:14]) == ("StatusCode.UNAVAILABLE", "shutting_down:")
    assert serving.process.wait() == 0
    assert serving.leftovers() == []


def test_a_process_that_triton_finds_unhealthy(paint_repository, monkeypatch, caplog):
    # As in the container, Triton gives up on a process after a second.
    monkeypatch.setattr(python_backend, "WAIT_FOR_MODELS", (b"sem_wait", b"sem_wait"))
    with cascades.serve(paint_repository) as served:
        expected = served.predict(GOOD)
        held = next(x for x in served.processes() if "closeup_preprocess_0_0" in x.cmdline())
        # The supervisor would otherwise race the answer with its restart.
        supervisor = psutil.Process(served.server.pid)
        supervisor.suspend()
        held.suspend()
        error = served.send(GOOD).result()
        assert error.status() == "StatusCode.UNAVAILABLE"
        assert error.message().startswith("model_unavailable: ")
        # This needs other processes, but no answer is trusted until the restart.
        with pytest.raises(UnavailableError, match="model_unavailable: "):
            served.client.classify([photos.canvas((8, 8))], classifier="red")
        supervisor.resume()

        with Client(served.server.http_url, retries=99, timeout=300) as client:
            assert_same(client.predict(GOOD), expected)
    assert "Triton has given up on a model's process. Restarting Triton." in caplog.messages


def test_a_small_dev_shm_and_then_a_crash_loop(tmp_path):
    config_file = cascades.write_config(tmp_path)
    config_file.write_text(config_file.read_text() + "[limits]\nstall_seconds = 4")
    frame = photos.encode(photos.canvas((3840, 2160), red=(0, 0, 2000, 2000)), "JPEG")
    with closeup_serve(config_file, prefix=mounts.with_tmpfs("/dev/shm", "64m")) as serving:
        with serving.connect() as served:
            for error in at_once(served.predict, [frame] * 3):
                assert (type(error), error.code) == (ServerError, "shared_memory_full")
                assert "--shm-size" in str(error)
            for result in at_once(served.predict, [photos.painted((1280, 720))] * 8):
                assert result.width == 1280

            # No restart can succeed without the models.
            shutil.rmtree(serving.workspace / "models")
            serving.process_of("closeup_detector_0_0").suspend()
            said = serving.process.stderr.read()
        assert serving.process.wait() == 1
    assert "The process of closeup_detector is stopped. Restarting" in said
    assert "Giving up after 8 faults in a row" in said
    assert serving.leftovers() == []
