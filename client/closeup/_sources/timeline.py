"""Turns a source's timestamps into times that start at 0 and always rise."""

# Less than this is a frame out of order.
_CLOCK_RESET_SECONDS = 1
_LEAST_STEP = 0.001


class Timeline:
    def __init__(self, usual_step: float, longest_step: float) -> None:
        """A step beyond `longest_step` means that the clock was set forward."""
        self._usual_step, self._longest_step = usual_step, longest_step
        self._offset: float | None = None
        self.latest = 0.0

    def step_to(self, stamp: float | None) -> float:
        """The seconds from the latest frame, by the source's own clock."""
        if stamp is None or self._offset is None:
            return self._usual_step
        return stamp + self._offset - self.latest

    def advance(self, stamp: float | None, is_key: bool, follows_a_loss: bool) -> float:
        step = self.step_to(stamp)
        if self._offset is None:
            self._offset = -(stamp or 0)
            return 0.0
        is_set_back = step < (0 if is_key else -_CLOCK_RESET_SECONDS)
        if is_set_back or (step > self._longest_step and not follows_a_loss):
            self._offset += self._usual_step - step
            step = self._usual_step
        self.latest += max(step, _LEAST_STEP)
        return self.latest
