"""Writes what comes from the code: the pages on tools, settings and the library, and the tools/list snapshot."""

import inspect
import json
import re
from pathlib import Path

from capsift import Capture, settings
from capsift.server.app import describe
from capsift.tools import all_tools

ROOT = Path(__file__).resolve().parent.parent
GENERATED_FROM_HERE = "<!-- The rest is written by scripts/reference.py. -->\n"


def _row(*cells):
    return "| " + " | ".join(str(cell).replace("|", "\\|") for cell in cells) + " |"


def _type(schema):
    if "enum" in schema:
        return ", ".join(f"`{choice}`" for choice in schema["enum"])
    return f"list of {_type(schema['items'])}" if "items" in schema else schema.get("type", "any")


def tool_reference():
    toolset = None
    for tool in all_tools().values():
        if tool.toolset != toolset:
            yield f"\n## {(toolset := tool.toolset)}"
        effects = {"Left out by `--read-only`.": not tool.read_only, "May reach other hosts.": tool.sends}
        yield f"\n### {tool.name}\n\n" + " ".join(
            [tool.description, *(text for text, holds in effects.items() if holds)]
        )
        yield "\n| Argument | Type | Default | |\n| --- | --- | --- | --- |"
        for parameter in tool.parameters.values():
            default = "required" if parameter.required else f"`{parameter.default}`" if parameter.default else ""
            yield _row(f"`{parameter.name}`", _type(parameter.schema()), default, parameter.help)


def settings_table():
    yield "\n| Flag | Default | | Also from |\n| --- | --- | --- | --- |"
    for setting in settings.described():
        default = f"`{json.dumps(setting.default).strip(chr(34))}`" if setting.default else ""
        yield _row(
            f"`{setting.flag}`", default, setting.description, ", ".join(f"`{name}`" for name in setting.variables[1:])
        )


def library_reference():
    for name, method in inspect.getmembers(Capture, inspect.isfunction):
        if name.startswith("_"):
            continue
        signature = inspect.signature(method)
        arguments = []
        for parameter in list(signature.parameters.values())[1:]:
            arguments.append(str(parameter.replace(annotation=parameter.empty)))
        result = re.sub(r"\w+\.", "", inspect.formatannotation(signature.return_annotation))
        yield f"\n### {name}\n\n`{name}({', '.join(arguments)}) -> {result}`\n\n{inspect.getdoc(method)}"


def listed_tools():
    return [describe(tool).model_dump(mode="json", by_alias=True, exclude_none=True) for tool in all_tools().values()]


def pages():
    for name, lines in (
        ("tools.md", tool_reference()),
        ("settings.md", settings_table()),
        ("library.md", library_reference()),
    ):
        path = ROOT / "docs" / name
        written_by_hand = path.read_text(encoding="utf-8").partition(GENERATED_FROM_HERE)[0]
        yield path, written_by_hand + GENERATED_FROM_HERE + "\n".join(lines) + "\n"
    yield ROOT / "tests" / "data" / "tools.json", json.dumps(listed_tools(), indent=1, ensure_ascii=False) + "\n"


if __name__ == "__main__":
    for page, text in pages():
        page.write_text(text, encoding="utf-8", newline="\n")
