"""Every error as a status, a code and a message."""

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from closeup import InvalidRequestError, UnavailableError
from closeup_runtime.contract.base_error import CloseupError
from closeup_runtime.contract.errors import RequestError


class RefusalError(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code


def response_to(error: Exception) -> JSONResponse:
    refusal = _refusal(error)
    headers = {"Retry-After": "1"} if refusal.status == 503 else getattr(error, "headers", None)
    return JSONResponse({"code": refusal.code, "message": str(refusal)}, refusal.status, headers)


def _refusal(error: Exception) -> RefusalError:
    match error:
        case RefusalError():
            return error
        case UnavailableError() | RequestError(status="UNAVAILABLE"):
            return _passed_on(error, 503, "server_unavailable")
        case InvalidRequestError() | RequestError():
            return _passed_on(error, 400, "request_invalid")
        case CloseupError():
            return _passed_on(error, 500, "internal")
        case HTTPException(status_code=405):
            allowed = (error.headers or {}).get("Allow")
            return RefusalError(405, "method_not_allowed", f"this route takes {allowed}")
        case HTTPException(status_code=404):
            return RefusalError(404, "not_found", "there is nothing at this path; the page is at /")
    return RefusalError(500, "internal", "the server's log has the details")


def _passed_on(error: CloseupError | RequestError, status: int, otherwise: str) -> RefusalError:
    message = str(error).removeprefix(f"{error.code}: ")
    return RefusalError(status, error.code or otherwise, message)
