"""How a call is refused."""

import grpc


class RefusedError(Exception):
    """Ends an RPC with this status code and message."""

    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(message)
        self.code = code
