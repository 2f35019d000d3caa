"""Tells a hang from hard work, by Triton's metrics: something waits, and nothing finishes."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from closeup_runtime.supervisor.target import Cascade

_SAMPLE = re.compile(r'^(\w+)\{(?:[^}\n]*,)?model="(\w+)"[^}\n]*\} (\S+)$', re.MULTILINE)
# A slow network makes its trial slow too, and a full batch among busy neighbours slower still.
_TIMES_THE_TRIAL = 10
# A progressive JPEG decodes several times faster than this on a slow core.
_SECONDS_PER_PIXEL = 0.25e-6


class Samples:
    """Prometheus text, summed for each metric and model."""

    def __init__(self, text: str) -> None:
        self._sums: Counter[tuple[str, str]] = Counter()
        for metric, model, value in _SAMPLE.findall(text):
            with suppress(ValueError, OverflowError):
                self._sums[metric, model] += int(float(value))

    def total(self, metric: str, models: Iterable[str]) -> int:
        return sum(self._sums[metric, model] for model in models)

    def over_all_models(self, metric: str) -> int:
        return sum(value for (name, _), value in self._sums.items() if name == metric)


class Watchdog:
    def __init__(self, cascade: Cascade, trial_seconds: float) -> None:
        self._cascade = cascade
        self._limits = cascade.settings["limits"]
        self._patience = max(self._limits["stall_seconds"], _TIMES_THE_TRIAL * trial_seconds)
        # For each thing that has work: its count of finished work, and since when.
        self._resting: dict[str, tuple[int, float]] = {}
        self._seen = 0, 0  # Successes, and the failures that are accounted for.

    def fault(self, samples: Samples | None, now: float) -> str | None:
        """`samples` is None if Triton didn't answer."""
        if self._rest("Triton", samples is None, 0, now) > self._patience:
            return "Triton does not answer"
        if samples is None:
            return None
        name, settings = self._cascade.name, self._cascade.settings
        public = self._cascade.public_models
        pixels = samples.total("closeup_pixels_in_flight", public)
        patience = self._patience + pixels * _SECONDS_PER_PIXEL

        for model in (*settings["inner_models"], *public):
            waiting = samples.total("nv_inference_pending_request_count", [model])
            batches = samples.total("nv_inference_exec_count", [model])
            if self._rest(f"model {model}", waiting > 0, batches, now) > patience:
                return f"The model {model} hangs"

        ensembles = [f"{name}_cascade", f"{name}_given_boxes"]
        ensembles += [each["ensemble"] for each in settings["classifiers"].values()]
        finished = samples.total("nv_inference_request_success", ensembles)
        finished += samples.total("nv_inference_request_failure", ensembles)
        if self._rest("cascade", pixels > 0, finished, now) > patience:
            return f"A model of {name} hangs"

        # One instance of several can hang while the others keep the counts moving.
        oldest = max(samples.total("closeup_oldest_request_seconds", [x]) for x in public)
        if oldest > self._limits["request_seconds"] + patience:
            return f"A model of {name} has held a request for {oldest} s"
        return None

    def only_fails(self, samples: Samples, now: float) -> bool:
        """True once for each stretch in which the cascade has failed and never succeeded.

        After a CUDA error a native backend stays alive, and fails every request from then on.
        """
        ensemble = [f"{self._cascade.name}_cascade"]
        failures = samples.total("nv_inference_request_failure", ensemble)
        successes = samples.total("nv_inference_request_success", ensemble)
        if successes != self._seen[0]:
            self._seen = successes, failures
        if self._rest("failures", failures > self._seen[1], successes, now) <= self._patience:
            return False
        self._seen = successes, failures
        del self._resting["failures"]
        return True

    def _rest(self, key: str, has_work: bool, finished: int, now: float) -> float:
        """For how long it has had work and finished none."""
        if not has_work:
            self._resting.pop(key, None)
            return 0
        if key not in self._resting or self._resting[key][0] != finished:
            self._resting[key] = finished, now
        return now - self._resting[key][1]
