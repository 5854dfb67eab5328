"""The options of a run."""

from dataclasses import field
from typing import Any, Literal

from pydantic import ConfigDict, PositiveInt
from pydantic.dataclasses import dataclass

ToolFormat = Literal["native", "prompt", "json", "lfm2", "llama"]
SET_BY_THE_LOOP = {"messages", "model", "n", "stream", "tool_choice", "tools"}


@dataclass(frozen=True, config=ConfigDict(extra="forbid"))
class Options:
    auto_execute: bool = True
    max_steps: PositiveInt = 5
    max_calls: PositiveInt | None = None
    max_result_chars: PositiveInt = 16_000
    tool_choice: Literal["auto", "none", "required"] = "auto"
    force_tool: str | None = None
    keep_tools: bool = True
    validate: bool = True
    require_object: bool = True
    thinking: bool | None = None
    sampling: dict[str, Any] = field(default_factory=dict)
    system: str | None = None
    replace_instructions: bool = False
    format: ToolFormat = "native"
    append: bool = True

    def __post_init__(self) -> None:
        if taken := SET_BY_THE_LOOP & self.sampling.keys():
            raise ValueError(f"sampling cannot set {', '.join(sorted(taken))}")
        if self.force_tool and self.tool_choice == "none":
            raise ValueError("force_tool contradicts tool_choice='none'")
