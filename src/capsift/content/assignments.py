"""Values that a script assigns to a name."""

import re
from collections.abc import Iterator

from capsift.content.field import Field, located

_ASSIGNMENT = re.compile(
    r"""(?<![\w$-])([A-Za-z_$][\w$-]{0,60}+)["']?\]?\s{0,8}[:=]\s{0,8}"""
    r"""(?:"((?:[^"\\\n]|\\.){1,4096}+)"|'((?:[^'\\\n]|\\.){1,4096}+)'|`([^`\n{]{1,4096}+)`)"""
)


_ESCAPE = re.compile(r"""\\(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|([/\\"']))""")


def assignments(text: str) -> Iterator[Field]:
    """Quoted values that a script gives a name: `apiKey: '…'`, `token = "…"`."""
    for match in _ASSIGNMENT.finditer(text):
        name, value = filter(None, match.groups())
        yield located("assigned", name, _ESCAPE.sub(_unescaped, value), "json-escape")


def _unescaped(escape: re.Match[str]) -> str:
    if escape[3]:
        return escape[3]
    code = int(escape[1] or escape[2], 16)
    return escape[0] if 0xD800 <= code <= 0xDFFF else chr(code)
