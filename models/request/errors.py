"""The ways in which a model says no. Each says whose fault it is."""


class LoadError(Exception):
    """The model cannot be served as asked. The message is one line for the operator."""


class RequestError(Exception):
    """One request failed. Unless a subclass says otherwise, its client is at fault."""

    def __init__(self, message: str, param: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.message, self.param, self.code = message, param, code


class NotFoundError(RequestError):
    """What the request names does not exist."""


class InvalidCallError(RequestError):
    """The model wrote a call that its strict tool does not take."""


class UnavailableError(RequestError):
    """The request is fine, and may be served later or elsewhere."""


class EngineError(RequestError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"the engine failed: {cause}", code="engine_error")
        self.args = (cause,)  # Unpickling calls this again.


class EngineUnavailableError(EngineError, UnavailableError):
    pass


class TaskLostError(EngineUnavailableError):
    """A replica has died or frozen while it had the task."""

    def __init__(self, cause: str, replica: int = 0, is_suspect: bool = False) -> None:
        """`is_suspect`: the replica crashed, and the task had not yet come through a step."""
        super().__init__(cause)
        self.replica, self.is_suspect = replica, is_suspect


def prompt_too_long(tokens: int, maximum: int) -> RequestError:
    # Agents recognise an overflow by this code or by this very wording.
    message = f"prompt is too long: {tokens} tokens > {maximum} maximum"
    return RequestError(message, "messages", "context_length_exceeded")


def first_line(error: BaseException) -> str:
    return next(filter(None, map(str.strip, str(error).splitlines())), type(error).__name__)
