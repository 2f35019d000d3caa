"""The guard's own answer to a request."""


class RefusalError(Exception):
    """In the form of the models' errors: a stable code, then the cause."""

    def __init__(self, status: int, code: str, cause: str) -> None:
        super().__init__(f"{code}: {cause}")
        self.status, self.code = status, code


def malformed(cause: str) -> RefusalError:
    return RefusalError(400, "request_malformed", cause)
