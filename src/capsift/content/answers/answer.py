"""A streamed answer as it is assembled, and helpers for reading events whose shape cannot be trusted."""

from dataclasses import dataclass, field
from typing import Any

from capsift.content.json_content import as_object, parse_json
from capsift.content.json_numbers import write_json
from capsift.content.text import well_formed

from .pieces import Piece, Run


@dataclass
class ToolCall:
    place: str
    """Such as `tool_calls[0]`."""
    name: str = ""
    id: str = ""
    whole_arguments: Any = None
    """The arguments, if one event has all of them."""
    argument_paths: dict[str, None] = field(default_factory=dict)
    """The JSONPath of each argument that is streamed by itself. The dict serves as an ordered set."""


@dataclass
class Choice:
    """One of the answers in a stream. There are several only if the client asked for that."""

    prefix: str
    """What the keys of its texts in `Answer.runs` start with: nothing for the first choice, then `choices[1].`."""
    tool_calls: dict[str, ToolCall] = field(default_factory=dict)
    stop_reason: str = ""


class Answer:
    def __init__(self, api: str) -> None:
        self.api = api
        """Empty for a stream of no known API, of which only the runs are read."""
        self.model = ""
        self.usage: dict[str, Any] = {}
        self.error = ""
        self.is_finished = False
        """Whether the event that ends an answer was seen."""
        self.runs: dict[str, Run] = {}
        """By their place, such as `text`, `reasoning` or `tool_calls[0].arguments`."""
        self.event_number = 0
        """The event that is being added."""
        self.first_token_event: int | None = None
        self._choices: dict[str, Choice] = {}

    def choice(self, index: object = 0) -> Choice:
        """Return the choice with this index. It is made at first use."""
        key = str(index or 0)
        if key not in self._choices:
            self._choices[key] = Choice("" if key == "0" else f"choices[{key}].")
        return self._choices[key]

    def tool_call(self, choice: Choice, key: object) -> ToolCall:
        """Return the call that the API knows by this key. It is made at first use."""
        if str(key) not in choice.tool_calls:
            self._note_token()
            choice.tool_calls[str(key)] = ToolCall(f"{choice.prefix}tool_calls[{len(choice.tool_calls)}]")
        return choice.tool_calls[str(key)]

    def next_tool_call(self, choice: Choice, key: object) -> ToolCall:
        """Return a new call for a key that the API has used before.

        The earlier call keeps its position in `choice.tool_calls`, with its `place` as its new key.
        """
        earlier = choice.tool_calls[str(key)]
        choice.tool_calls = {call.place if call is earlier else name: call for name, call in choice.tool_calls.items()}
        return self.tool_call(choice, key)

    def add_piece(self, place: str, holder: dict[str, Any], key: str) -> None:
        """Add `holder[key]` to the run at this place, if it is text."""
        text = holder.get(key)
        if not text or not isinstance(text, str):
            return
        self._note_token()
        if place not in self.runs:
            self.runs[place] = Run()
        self.runs[place].pieces.append(Piece(text, self.event_number, holder, key))

    def _note_token(self) -> None:
        if self.first_token_event is None:
            self.first_token_event = self.event_number

    def summary(self) -> dict[str, Any]:
        """Return the answer for a reader, without the parts that are empty."""
        summary = self._choice_summary(self.choice())
        others = [self._choice_summary(choice) for choice in self._choices.values() if choice.prefix]
        summary |= {"other_choices": others, "usage": self.usage, "error": self.error, "model": self.model}
        return _without_empty(summary)

    def _choice_summary(self, choice: Choice) -> dict[str, Any]:
        calls = []
        for call in choice.tool_calls.values():
            calls.append(_without_empty({"name": call.name, "id": call.id}) | {"arguments": self._arguments(call)})
        summary = {
            "text": self._text_at(f"{choice.prefix}text"),
            "transcript": self._text_at(f"{choice.prefix}transcript"),
            "input_transcript": self._text_at(f"{choice.prefix}input_transcript"),
            "refusal": self._text_at(f"{choice.prefix}refusal"),
            "tool_calls": calls,
            "stop_reason": choice.stop_reason,
            "reasoning": self._text_at(f"{choice.prefix}reasoning"),
        }
        return _without_empty(summary)

    def _text_at(self, place: str) -> str:
        return self.runs[place].text if place in self.runs else ""

    def _arguments(self, call: ToolCall) -> Any:
        """Return the arguments as data or, if they are cut or are not JSON, as text."""
        if call.argument_paths:
            texts = {path: self._text_at(f"{call.place}.{path}") for path in call.argument_paths}
            return texts | as_object(call.whole_arguments)
        arguments = self._text_at(f"{call.place}.arguments") or call.whole_arguments
        if not arguments:
            return {}
        if not isinstance(arguments, str):
            return arguments
        try:
            return parse_json(arguments)
        except ValueError:
            return arguments


def _without_empty(members: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in members.items() if value}


def as_string(value: Any) -> str:
    """Return text as it is, null as an empty string, and anything else as JSON."""
    if value is None:
        return ""
    return well_formed(value if isinstance(value, str) else write_json(value))
