"""The parts that keep requests from harming each other, without a server."""

import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import MagicMock, Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from closeup_runtime.contract.errors import ModelError, RequestError
from closeup_runtime.gate import Gate
from closeup_runtime.serving.admission import Admission, Capacity
from closeup_runtime.serving.front_door import FrontDoor
from closeup_runtime.serving.isolation import Isolation
from closeup_runtime.serving.reception import Reception, Services
from closeup_runtime.supervisor.target import Watched
from closeup_runtime.supervisor.watchdog import Samples, Watchdog
from closeup_server.embedded import guardian
from support import photos
from support.settings import SETTINGS


def test_the_last_attempt_runs_alone_among_both_public_models(tmp_path):
    doors = [Isolation(tmp_path, "closeup", on_retry=lambda: None) for _ in range(2)]
    running, company, all_started = set(), [], threading.Barrier(8)

    def request(number):
        attempts = []

        def attempt():
            attempts.append(number)
            running.add(number)
            try:
                if len(attempts) == 1:
                    all_started.wait()
                # Long enough for another thread to come in, if it can.
                threading.Event().wait(0.005)
                if len(attempts) < 3:
                    raise ModelError
                company.append(running - {number})
                return number
            finally:
                running.remove(number)

        return doors[number % 2].run(attempt)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(request, range(8))) == list(range(8))
    assert company == [set()] * 8


def test_light_work_does_not_overtake_heavy_work():
    gate, order, is_waiting = Gate(10), [], threading.Semaphore(0)

    def work(name, weight):
        with gate.passed(weight, check=is_waiting.release):
            order.append(name)

    with ThreadPoolExecutor(2) as pool, gate.passed(5):
        pool.submit(work, "heavy", 99)
        is_waiting.acquire()
        with pytest.raises(TimeoutError):
            pool.submit(work, "light", 1).result(timeout=0.1)
    assert order == ["heavy", "light"]


def test_waiting_uploads_are_bounded_in_bytes(tmp_path):
    admission = Admission(Capacity(12, 8, 64, 50), tmp_path / "pixels")
    places = [admission.take_place(64 << 20) for _ in range(16)]
    with pytest.raises(RequestError, match="overloaded: too many bytes"):
        admission.take_place(1)
    places.pop().close()
    admission.take_place(1)


def samples(pixels=0, finished=0, failed=0, oldest=0, pending=0, batches=0):
    return Samples(
        f'closeup_pixels_in_flight{{model="c"}} {pixels:e}\n'
        f'closeup_oldest_request_seconds{{model="c_crops",worker="a"}} {oldest}\n'
        f'closeup_oldest_request_seconds{{model="c_crops",worker="b"}} {oldest // 2}\n'
        f'nv_inference_request_success{{model="c_find",version="1"}} {finished}\n'
        f'nv_inference_request_failure{{model="c_find",reason="OTHER"}} {failed}\n'
        f'nv_inference_pending_request_count{{model="c_detector",version="1"}} {pending}\n'
        f'nv_inference_exec_count{{model="c_detector",version="1"}} {batches}\n'
        'nv_inference_pending_request_count{model="a_stranger",version="1"} 9\n'
    )


@pytest.mark.parametrize(
    ("at", "trial_seconds", "first_fault"),
    [
        (lambda _: samples(), 0, None),
        (lambda t: samples(pixels=9, finished=t // 10, pending=9, batches=t // 10), 0, None),
        (lambda _: samples(pixels=9), 0, (16, "A model of c hangs")),
        (lambda _: samples(pixels=100e6), 0, (41, "A model of c hangs")),
        (lambda _: samples(pixels=9), 3, (31, "A model of c hangs")),
        (lambda t: samples(finished=t, pending=1), 0, (16, "The model c_detector hangs")),
        (lambda t: samples(finished=t, oldest=t), 0, (136, "A model of c has held a request")),
        (lambda _: None, 0, (16, "Triton does not answer")),
    ],
    ids=["idle", "slow", "hung", "huge", "slow networks", "one model", "one instance", "mute"],
)
def test_telling_a_hang_from_hard_work(tmp_path, at, trial_seconds, first_fault):
    limits = {"stall_seconds": 15, "request_seconds": 120}
    watchdog = Watchdog(
        Watched(tmp_path, {"name": "c", "limits": limits}, SETTINGS.models), trial_seconds
    )
    faults = ((now, watchdog.fault(at(now), now)) for now in range(300))
    found = next(((now, fault) for now, fault in faults if fault), None)
    assert (found and (found[0], found[1][: len(first_fault[1])])) == first_fault


@pytest.mark.parametrize(
    ("at", "trials"),
    [
        (lambda t: samples(finished=t // 9, failed=t), []),
        (lambda t: samples(failed=min(t, 1)), [17]),
        (lambda t: samples(failed=t), [17, 34]),
    ],
    ids=["some succeed", "one bad upload", "all fail"],
)
def test_failures_alone_call_for_a_trial(tmp_path, at, trials):
    watchdog = Watchdog(Watched(tmp_path, {"limits": {"stall_seconds": 15}}, SETTINGS.models), 0)
    assert [now for now in range(60) if watchdog.only_fails(at(now), now)][:2] == trials


def test_a_result_that_cannot_be_sent_becomes_an_error(tmp_path, monkeypatch):
    monkeypatch.setenv("CLOSEUP_RUN_FOLDER", str(tmp_path))
    request = Mock(id="a", inputs={}, timeout_seconds=0)
    request.send.side_effect = [RuntimeError("No space left on device"), None]
    capacity, door = Capacity(1, 1, 1, 1), lambda _: "result"
    reception = Reception("c", None, SETTINGS, capacity, Mock(), None, lambda _: door)
    reception.submit(request)
    reception.close()
    assert request.send.call_args.args[0].code == "shared_memory_full"


@given(st.text() | st.sampled_from(["NaN", "+Inf", "1e999", "0x1"]))
def test_an_odd_sample_hides_no_other(value):
    text = f'x{{model="a"}} {value}\ny{{le="1",model="a"}} 3\n'
    assert Samples(text).total("y", ["a"]) == 3


def test_the_log_is_rotated_under_its_writer(tmp_path):
    with (tmp_path / "triton.log").open("ab", buffering=0) as log:
        for line in (b"first\n", b"second\n", b"third\n"):
            log.write(line)
            guardian.rotate(tmp_path / "triton.log", most_bytes=10)
    texts = [path.read_text() for path in sorted(tmp_path.iterdir())]
    assert texts == ["third\n", "first\nsecond\n"]


@pytest.mark.parametrize(("side", "sent"), [(64, "JPP"), (4100, "JJP")])
def test_what_the_front_door_sends_on_each_attempt(tmp_path, side, sent):
    """J is the JPEG, and P its pixels."""
    kinds = []

    def photo(file, *_):
        kinds.append("P" if file.startswith(b"P") else "J")
        raise ModelError

    admission, isolation = (
        Admission(Capacity(12, 8, 64, 50), tmp_path / "pixels"),
        Isolation(tmp_path, "c", lambda: None),
    )
    services = Services(
        SETTINGS, Mock(photo=photo), admission, isolation, MagicMock(), lambda: None
    )
    image = np.array(photos.encode(Image.new("L", (side, side)), "JPEG"), object)
    call = Mock(request=Mock(parameters={}, inputs={"IMAGE": image}))
    with pytest.raises(ModelError):
        FrontDoor(services)(call)
    assert "".join(kinds) == sent
