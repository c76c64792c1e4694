"""What the sandbox raises."""


class SandboxError(Exception):
    """Something went wrong that the message explains to a person."""


class ApiError(SandboxError):
    """The API server refused a request."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(status, message)  # As given, so that it can be pickled.
        self.status, self.message = status, message

    def __str__(self) -> str:
        return f"{self.status}: {self.message}"
