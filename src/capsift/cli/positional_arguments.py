"""Says which of a tool's arguments its command also takes by position."""

from capsift.tools.framework.definition import Tool
from capsift.tools.framework.parameters import Parameter

# Required arguments can always be given by position. For these tools, so can one optional argument.
_ALSO_POSITIONAL = {
    "trace_value": "value",
    "list_captures": "directory",
    "diff_captures": "other",
    "investigate": "capture",
    "set_recording": "enabled",
}


def positional_parameters(tool: Tool) -> list[Parameter]:
    extra = _ALSO_POSITIONAL.get(tool.name)
    return [parameter for parameter in tool.parameters.values() if parameter.required or parameter.name == extra]
