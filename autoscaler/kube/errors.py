"""The errors that a request to the API server can raise."""


class ConfigError(Exception):
    """There is no usable way to reach an API server."""


class ApiError(Exception):
    """A request failed. `status` is 0 when no answer came."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def rejected(self) -> bool:
        """Whether the server understood the request and refused it, so that a retry is useless."""
        return self.status in (400, 403, 422)


class NotFoundError(ApiError):
    """The object, or its whole kind, does not exist."""


class ConflictError(ApiError):
    """The object has changed since we read it, or its name is taken."""


class ExpiredError(ApiError):
    """The server no longer has the history that a watch or a list's next page needs."""


def error_for(status: int, message: str) -> ApiError:
    """Return the most specific error for an HTTP status."""
    kinds = {404: NotFoundError, 409: ConflictError, 410: ExpiredError}
    return kinds.get(status, ApiError)(status, message)
