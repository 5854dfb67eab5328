"""The two ways in which a model says no."""


class LoadError(Exception):
    """The model cannot be served as asked. The message is one line for the operator."""


class RequestError(Exception):
    """One request failed. `status` follows HTTP, so that every dialect reports it alike."""

    def __init__(
        self, message: str, param: str | None = None, code: str | None = None, status: int = 400
    ) -> None:
        super().__init__(message)
        self.message, self.param, self.code, self.status = message, param, code, status


def prompt_too_long(tokens: int, maximum: int) -> RequestError:
    # Agents recognise an overflow by this code or by this very wording.
    message = f"prompt is too long: {tokens} tokens > {maximum} maximum"
    return RequestError(message, "messages", "context_length_exceeded")


def first_line(error: BaseException) -> str:
    return next(filter(None, map(str.strip, str(error).splitlines())), type(error).__name__)
