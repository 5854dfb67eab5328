"""Jinja's immutable sandbox, made quick for long conversations. It renders the same text."""

from typing import Any

from jinja2 import Template, nodes
from jinja2.runtime import LoopContext, Macro
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace

_DICT_ATTRIBUTES = frozenset(dir(dict))
_SAFE_METHODS: dict[type, frozenset[str]] = {
    dict: frozenset(["get", "items", "keys", "values"]),
    str: frozenset(name for name in dir(str) if name[0] != "_") - {"format", "format_map"},
}
_BUILT_IN = type(len)


class Sandbox(ImmutableSandboxedEnvironment):
    """Takes short cuts for what the sandbox always allows. Those checks are most of its time."""

    def load(self, source: str) -> Template:
        tree = self.parse(source)
        for loop in list(tree.find_all(nodes.For)):
            _leave_when_idle(loop)
        return self.from_string(tree)

    def getattr(self, obj: Any, attribute: str) -> Any:
        kind = type(obj)
        if kind is dict and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        if kind is Namespace or kind is LoopContext:
            if attribute[0] != "_":
                try:
                    return getattr(obj, attribute)
                except AttributeError:
                    pass
        elif attribute in _SAFE_METHODS.get(kind, ()):
            return getattr(obj, attribute)
        return super().getattr(obj, attribute)

    def call(self, context: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        kwargs.pop("_loop_vars", None)
        kwargs.pop("_block_vars", None)
        kind = type(function)
        if kind is _BUILT_IN and type(function.__self__) in _SAFE_METHODS:
            return function(*args, **kwargs)  # `getattr` has let this method through.
        if kind is Macro:
            return function(context.eval_ctx, *args, **kwargs)
        if function is Namespace:
            return function(*args, **kwargs)
        return super().call(context, function, *args, **kwargs)


def _leave_when_idle(loop: nodes.For) -> None:
    """Give a `break` to a loop that only idles once a flag is set.

    Templates search this way, since plain Jinja has none. Done per message, that is quadratic.
    """
    match loop:
        case nodes.For(body=[nodes.If() as only], else_=[], test=None, recursive=False):
            condition = only.test.node if isinstance(only.test, nodes.Not) else only.test
        case _:
            return
    changing = {"loop"} | {name.name for name in _names(loop.target)}
    match condition:
        case nodes.Getattr(node=nodes.Name(name=name)) if name not in changing:
            if not only.body:
                only.body = [nodes.Break(lineno=loop.lineno)]
            elif not (only.elif_ or only.else_):
                only.else_ = [nodes.Break(lineno=loop.lineno)]


def _names(target: nodes.Node) -> list[nodes.Name]:
    return [target] if isinstance(target, nodes.Name) else list(target.find_all(nodes.Name))
