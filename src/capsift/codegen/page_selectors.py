"""CSS selectors that find an element, a row or a form of a recorded page again in a live one."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from capsift.content.field import Step
from capsift.content.form_syntax import unquote
from capsift.model import Url
from capsift.provenance.coincidence import is_distinctive
from capsift.provenance.form_submissions import Submission
from capsift.redaction.secret_names import words_of

from .expressions import Expression, joined

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

_PLAIN_WORD = re.compile(r"[A-Za-z][A-Za-z_-]*")
# A word of a class that a row has only for now: `odd`, `evenrow`, `inactive` or `opened`.
_STATE_WORD = re.compile(r"(?:row|in|un)?(?:odd|even|first|last|active|selected|current|new|open(?:ed)?)(?:row)?")
_PART_OF_URL = re.compile(r"[^;?&]+[;?&]?")  # `/stop?` and `app=shop` in `/stop?app=shop`
_ROW_TAGS = ("tr", "li", "article", "option")
_MAX_ELEMENTS = 8


class _Row(NamedTuple):
    element: "LexborNode"
    label: str


def _quoted(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\a ")
    return f'"{escaped}"'


def with_attribute(tag: str, attribute: str, value: str) -> str:
    """Return a selector such as `input[name=token]`, with quotes around the value only if it needs them."""
    is_plain = _PLAIN_WORD.fullmatch(value.lstrip("_"))
    return f"{tag}[{attribute}={value if is_plain else _quoted(value)}]"


def element_selector(element: Step, value_attribute: str) -> str | None:
    """Return a selector for an element, by its name or else by an attribute of the app's own, such as `data-token`.

    The step's key is a tag, perhaps with a name: `div` or `input[name=token]`. A numbered id does not count as a name,
    since the number may change. `value_attribute` holds the wanted value, and is empty if the value is
    the element's text. An attribute is taken for the app's own if its name has a hyphen.
    """
    tag, has_name, condition = str(element.key).partition("[")
    if not _PLAIN_WORD.fullmatch(tag.rstrip("123456")):  # as in `h1`
        return None
    if has_name:
        naming_attribute, _, name = condition.removesuffix("]").partition("=")
        is_numbered_id = naming_attribute == "id" and re.search(r"[-_]\d+$", name)  # as in `row-7`
        if not is_numbered_id:
            return with_attribute(tag, naming_attribute, name)
    is_apps_own = "-" in value_attribute and _PLAIN_WORD.fullmatch(value_attribute)
    if is_apps_own:
        return f"{tag}[{value_attribute}]"
    return None


def elements_matching(html: str, selector: str) -> "list[LexborNode]":
    from selectolax.lexbor import LexborHTMLParser

    return LexborHTMLParser(html).css(selector)


def rows_around(html: str, value: str, labels: list[str]) -> Iterator[tuple[str, str]]:
    """Yield a selector and a label for the rows that have the value in an attribute, the smallest first.

    A row is the nearest element around the attribute that shows one of the `labels`, such as an object's title. If no
    labels are given, any text will do, and its first line is the label.
    """
    rows = []
    for holder in _elements_with_attribute(html, value):
        row = _smallest_row(holder, labels)
        if row:
            rows.append(row)
    rows.sort(key=lambda row: len(row.element.html or ""))
    for element, label in rows[:_MAX_ELEMENTS]:
        yield _row_selector(element), label


def _elements_with_attribute(html: str, value: str) -> "list[LexborNode]":
    """Return the body's elements that have the value in an attribute, other than within a longer word or number."""
    whole_value = re.compile(rf"(?<![A-Za-z0-9]){re.escape(value)}(?![A-Za-z0-9])")
    holders = []
    for element in elements_matching(html, "body *"):
        if any(whole_value.search(unquote(text or "")) for text in element.attributes.values()):
            holders.append(element)
    return holders


def _smallest_row(element: "LexborNode", labels: list[str]) -> _Row | None:
    """Return the element itself or its nearest ancestor that shows one of the labels."""
    row: LexborNode | None = element
    while row is not None and row.tag != "body":
        text = row.text()
        if labels:
            shown = [label for label in labels if label in text]
        else:
            shown = text.strip().splitlines()
        if shown:
            return _Row(row, shown[0].strip())
        row = row.parent
    return None


def _row_selector(row: "LexborNode") -> str:
    """Return `tr` or another of `_ROW_TAGS` as it is. Any other tag gets its first stable class, as in `div.note`."""
    tag = row.tag or "*"
    if tag in _ROW_TAGS:
        return tag
    for class_name in (row.attributes.get("class") or "").split():
        names_a_state = any(map(_STATE_WORD.fullmatch, words_of(class_name)))
        if _PLAIN_WORD.fullmatch(class_name) and not names_a_state:
            return f"{tag}.{class_name}"
    return tag


def form_selectors(submission: Submission) -> Iterator[str]:
    """Yield selectors for the form, the most telling first. They avoid numbers and tokens, which may change."""
    form = submission.form
    if form.attributes is None:  # the controls are in no form
        yield "html"
        return
    identifier = form.attributes.get("id", "")
    id_looks_generated = is_distinctive(identifier.replace("_", "-").lower())
    if _PLAIN_WORD.fullmatch(identifier) and not id_looks_generated:
        yield f"form#{identifier}"
    if _PLAIN_WORD.fullmatch(form.attributes.get("name", "")):
        yield with_attribute("form", "name", form.attributes["name"])
    has_only_words = re.fullmatch(r"[a-z/_.?=&-]+", form.action)
    if has_only_words:
        yield f"form[action={_quoted(form.action)}]"
    last_segment = Url.parse(form.action).path.rstrip("/").rpartition("/")[2]
    if re.fullmatch(r"[a-z_-]+", last_segment):
        yield f"form[action*={_quoted('/' + last_segment)}]"
    hidden_last = sorted(form.controls, key=lambda name: form.controls[name].role == "hidden")
    for name in hidden_last:
        if not any(map(str.isdigit, name)):
            yield f"form:has({with_attribute('', 'name', name)})"
    yield _by_fixed_parts_of_action(form.action)


def _by_fixed_parts_of_action(action: str) -> str:
    """Return a selector by the parts of the action that hold no number or token.

    For `/stop;7?app=shop`, it is `form[action*="/stop;"][action$="app=shop"]`.
    """
    selector = "form"
    for part in _PART_OF_URL.finditer(action):
        text = part[0]
        value = text.rpartition("=")[2].rstrip(";?&")
        if any(map(str.isdigit, text)) or is_distinctive(value):
            continue
        operator = "$=" if part.end() == len(action) else "*="
        selector += f"[action{operator}{_quoted(text)}]"
    return selector


def pinned_by_field(name: str, value: Expression) -> Expression:
    """Return a selector for the form whose hidden field has this value."""
    return joined([f'form:has({with_attribute("input", "name", name)}[value="', value, '"])'])


def pinned_by_action(action: str, recorded: str, value: Expression) -> Expression | None:
    """Return a selector for the form whose action holds the live `value` where the recorded `action` held `recorded`.

    Returns None unless `recorded` is a whole path segment or parameter value of the action.
    """
    # For the 7 of `/notes/7/edit`, the groups are `notes/` and `/`.
    place = re.search(rf"([A-Za-z_-]*[/=]){re.escape(recorded)}(?:([/?&])|$)", action)
    if place is None:
        return None
    before, after = place.groups()
    operator = "*=" if after else "$="
    return joined([f'form[action{operator}"{before}', value, f'{after or ""}"]'])
