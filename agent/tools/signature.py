"""What a function's signature and docstring say about it as a tool."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import docstring_parser
from pydantic import ConfigDict, Field, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from toolwire.agent.tools.calls import Json


class _LeanSchema(GenerateJsonSchema):
    """Leaves out what costs prompt tokens and tells a model nothing."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> Json:
        generated = super().default_schema(schema)
        return {key: value for key, value in generated.items() if (key, value) != ("default", None)}


class Signature:
    def __init__(self, function: Callable[..., Any]) -> None:
        described = function.func if isinstance(function, functools.partial) else function
        doc = docstring_parser.parse(inspect.getdoc(described) or "")
        notes = {parameter.arg_name: parameter.description for parameter in doc.params}
        parameters = inspect.signature(function, eval_str=True).parameters.values()
        named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        takes_more = any(p.kind is p.VAR_KEYWORD for p in parameters)
        # Numbered fields let a parameter have a name that pydantic reserves, such as `schema`.
        self._parameters = {f"field{index}": p for index, p in enumerate(named)}
        fields: Json = {key: _field(p, notes.get(p.name)) for key, p in self._parameters.items()}
        config = ConfigDict(extra="allow" if takes_more else "forbid")
        self._model = create_model("Arguments", __config__=config, **fields)

        self.description = (doc.description or "").strip()
        self.schema = self._model.model_json_schema(schema_generator=_LeanSchema)
        del self.schema["title"]
        if not takes_more:
            del self.schema["additionalProperties"]

    def bind(self, arguments: Json) -> tuple[list[Any], Json]:
        """Positional and keyword arguments, as the annotated types. Raises ValidationError."""
        values = self._model.model_validate(arguments)
        positional, keywords = [], dict(values.model_extra or {})
        for key, parameter in self._parameters.items():
            if parameter.kind is parameter.POSITIONAL_ONLY:
                positional.append(getattr(values, key))
            elif key in values.model_fields_set or isinstance(parameter.default, FieldInfo):
                keywords[parameter.name] = getattr(values, key)
        return positional, keywords


def _field(parameter: inspect.Parameter, note: str | None) -> tuple[Any, Any]:
    annotation: Any = Any if parameter.annotation is parameter.empty else parameter.annotation
    default: Any = ... if parameter.default is parameter.empty else parameter.default
    declared = FieldInfo.from_annotated_attribute(annotation, default)
    completed = Field(
        validation_alias=declared.validation_alias or parameter.name,
        description=declared.description or note,
    )
    return Annotated[annotation, completed], default
