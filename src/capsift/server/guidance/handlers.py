"""The MCP server's handlers for its resources (guides and references) and its prompts."""

import json
import tomllib
from functools import cache
from importlib import resources
from typing import Any, get_args

from mcp import MCPError, types

from capsift import tools
from capsift.errors import CapsiftError
from capsift.packets.tshark import programs
from capsift.settings import Settings
from capsift.version import __version__
from capsift.wording import quoted

_CAPABILITIES = "capabilities"
_RESOURCES = {
    _CAPABILITIES: "What this server offers: its tools, limits, and the programs that it found",
    "guide/usage": "Which tool answers which question, and how to read a reply",
    "reference/display-filters": "Wireshark's filter syntax, with filters for common questions",
    "reference/fields": "Wireshark field names by protocol, and how places in HTTP messages are written",
}
_SHOWN_SETTINGS = (
    "read_only",
    "no_reveal",
    "allowed_dirs",
    "proxy",
    "max_capture_mb",
    "max_entries",
    "max_body_mb",
    "max_download_mb",
)


def _read_bundled_file(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


@cache
def prompts() -> dict[str, Any]:
    return tomllib.loads(_read_bundled_file("prompts.toml"))


def _capabilities_json(settings: Settings) -> str:
    def is_found(program: programs.Program) -> bool:
        try:
            return bool(programs.locate(settings, program))
        except CapsiftError:
            return False

    toolsets: dict[str, list[str]] = {}
    for tool in tools.offered(settings).values():
        toolsets.setdefault(tool.toolset, []).append(tool.name)
    found = {program: is_found(program) for program in get_args(programs.Program)}
    capabilities = {"version": __version__, "toolsets": toolsets, "programs": found}
    for name in _SHOWN_SETTINGS:
        capabilities[name] = getattr(settings, name)
    return json.dumps(capabilities)


def _resource_name(path: str) -> str:
    return path.rpartition("/")[2]


def _resource_text(path: str, settings: Settings) -> str:
    if path == _CAPABILITIES:
        return _capabilities_json(settings)
    return _read_bundled_file(f"{_resource_name(path)}.md")


def _mime(path: str) -> str:
    return "application/json" if path == _CAPABILITIES else "text/markdown"


def handlers(settings: Settings) -> dict[str, Any]:
    """Return the handlers, as keyword arguments for the server's constructor."""

    async def list_resources(context: object, params: object) -> types.ListResourcesResult:
        listed = []
        for path, description in _RESOURCES.items():
            uri = f"capsift://{path}"
            listed.append(
                types.Resource(uri=uri, name=_resource_name(path), description=description, mime_type=_mime(path))
            )
        return types.ListResourcesResult(resources=listed)

    async def list_templates(context: object, params: object) -> types.ListResourceTemplatesResult:
        return types.ListResourceTemplatesResult(resource_templates=[])

    async def read_resource(context: object, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        path = params.uri.removeprefix("capsift://")
        if path not in _RESOURCES:
            raise MCPError(types.INVALID_PARAMS, "There is no such resource. resources/list names them.")
        text = _resource_text(path, settings)
        return types.ReadResourceResult(
            contents=[types.TextResourceContents(uri=params.uri, mime_type=_mime(path), text=text)]
        )

    async def list_prompts(context: object, params: object) -> types.ListPromptsResult:
        return types.ListPromptsResult(prompts=[_describe_prompt(name, prompt) for name, prompt in prompts().items()])

    async def get_prompt(context: object, params: types.GetPromptRequestParams) -> types.GetPromptResult:
        text = filled_prompt(params.name, params.arguments or {})
        return types.GetPromptResult(messages=[types.PromptMessage(role="user", content=types.TextContent(text=text))])

    return {
        "on_list_resources": list_resources,
        "on_list_resource_templates": list_templates,
        "on_read_resource": read_resource,
        "on_list_prompts": list_prompts,
        "on_get_prompt": get_prompt,
    }


def _argument_descriptions(prompt: dict[str, Any]) -> dict[str, str]:
    return {"capture": "A path, a name from open_capture, or live", **prompt.get("arguments", {})}


def _describe_prompt(name: str, prompt: dict[str, Any]) -> types.Prompt:
    arguments = [
        types.PromptArgument(name=key, description=about, required=True)
        for key, about in _argument_descriptions(prompt).items()
    ]
    return types.Prompt(name=name, description=prompt["description"], arguments=arguments)


def filled_prompt(name: str, given: dict[str, str]) -> str:
    """Return the prompt's text with the arguments quoted and filled in. Raises MCPError if one is missing."""
    prompt = prompts().get(name)
    if prompt is None:
        raise MCPError(types.INVALID_PARAMS, f"There is no such prompt. Choose from {', '.join(prompts())}.")
    missing = [key for key in _argument_descriptions(prompt) if not given.get(key)]
    if missing:
        raise MCPError(types.INVALID_PARAMS, f"The prompt needs {' and '.join(missing)}.")
    return str(prompt["text"]).format_map({key: quoted(value) for key, value in given.items()})
