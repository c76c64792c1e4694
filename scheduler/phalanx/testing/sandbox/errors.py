"""What the sandbox raises."""


class SandboxError(Exception):
    """Something went wrong that the message explains to a person."""


class ApiError(SandboxError):
    """The API server refused a request."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status
