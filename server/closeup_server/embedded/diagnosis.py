"""Finds, in Triton's log, the one line that says why it stopped."""

import re

_FAILED_MODEL = re.compile(r"failed to load '([^']+)' version \d+: (?:\w+(?: argument)?: )?(.*)")
# From our backends. Before the server is ready, the only batches are warm-ups.
_FAILED_WARM_UP = re.compile(r"A batch failed in (\w+): (.*)")
_FAILED_SERVICE = re.compile(r"failed to start (HTTP|GRPC|Metrics) service", re.IGNORECASE)
_MISSING_LIBRARY = re.compile(r"error while loading shared libraries: ([^:]+)")
_MISSING_PACKAGE = re.compile(r"No module named '([^']+)'")
# Every start without a GPU logs harmless errors about CUDA.
_ERROR_LINE = re.compile(
    r"^E\d{4} [^\]]*\] \"(?!CudaDriver|unable to create stream)(.*)", re.MULTILINE
)


def explain(log: str, observed: str) -> str:
    """`observed` is what the supervisor saw."""
    if found := _MISSING_LIBRARY.search(log):
        return f"Triton needs the library {found[1]}. Install the system package that holds it."
    if "shared memory" in log and ("No space left" in log or "Failed to increase" in log):
        return "/dev/shm is too small. Give it 2 GB (in Docker, --shm-size=2g)."
    if found := _FAILED_SERVICE.search(log):
        return f"The {found[1]} port is in use. Choose another with --{found[1].lower()}-port."
    if found := _FAILED_WARM_UP.search(log) or _FAILED_MODEL.search(log):
        if package := _MISSING_PACKAGE.search(found[2]):
            remedy = f"Reinstall Closeup with its [server] extra, which brings {package[1]}."
        elif "ExecutionProvider" in found[2]:
            remedy = "Install what it needs, or change --device or that network's accelerator."
        else:
            remedy = "Check that model's file and settings, and that memory has not run out."
        return f"The model {found[1]} failed to load: {_first_sentence(found[2])}\n{remedy}"
    if found := _ERROR_LINE.search(log):
        return f"Triton stopped: {_first_sentence(found[1])}"
    return f"{observed} Check that memory has not run out."


def _first_sentence(message: str) -> str:
    """Triton writes a traceback on one line, with its line breaks escaped."""
    return message.split("\\n")[0].rstrip('" ').replace('\\"', '"')[:300]
