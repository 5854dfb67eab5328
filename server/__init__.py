"""The HTTP server."""

from typing import TYPE_CHECKING

from toolwire.models.request.errors import LoadError

if TYPE_CHECKING:
    from toolwire.server.app import create_app

__all__ = ["LoadError", "create_app"]


def __getattr__(name: str) -> object:
    """The app takes seconds to import, and a mistyped flag should not wait for that."""
    if name != "create_app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from toolwire.server.app import create_app

    return create_app
