"""The forms of a page, as a browser's parser sees them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from .url_comparison import resolved

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

Role = Literal["hidden", "text", "choice", "button", "file"]

_ROLE_OF_TYPE: dict[str, Role] = {
    "hidden": "hidden",
    "checkbox": "choice",
    "radio": "choice",
    "submit": "button",
    "image": "button",
    "button": "button",
    "reset": "button",
    "file": "file",
}
_ROLE_OF_TAG: dict[str | None, Role] = {"select": "choice", "button": "button", "textarea": "text"}
BASE_SELECTOR = "base[href]"
_CONTROLS = "input[name], textarea[name], select[name], button[name]"


class Control(NamedTuple):
    """A form's input, text area, list or button."""

    role: Role
    value: str
    """What the page has put into it."""


@dataclass(frozen=True)
class PageForm:
    attributes: dict[str, str] | None
    """None if this stands for all the controls of the page: a script may send those that are in no form."""
    target_url: str
    """Where a browser sends it."""
    has_base: bool
    """Whether the page has a `<base>`, against which the action is resolved."""
    controls: dict[str, Control]
    """The controls by name. Of several with one name, the last whose role is `choice` is kept, or else the first.

    So a checkbox is kept rather than the hidden field that backs it.
    """
    hidden_names: list[str]
    """The name of every hidden input, in the page's order and with repeats."""
    is_in_row: bool
    """Whether it is in a row of a table or an item of a list, where each object has such a form."""

    @property
    def is_real(self) -> bool:
        """Whether it is a `<form>` element, and not the stand-in for all the controls of the page."""
        return self.attributes is not None

    @property
    def action(self) -> str:
        """The `action` attribute as the page writes it, not resolved."""
        return (self.attributes or {}).get("action", "")

    @property
    def method(self) -> str:
        return (self.attributes or {}).get("method", "get").upper()


def forms_of(html: str, page_url: str) -> list[PageForm]:
    """Return the page's forms. After them comes a stand-in form that holds all the controls of the page."""
    from selectolax.lexbor import LexborHTMLParser

    page = LexborHTMLParser(html)
    base = page.css_first(BASE_SELECTOR)
    base_url = resolved(page_url, base.attributes["href"] or "") if base else page_url
    forms = []
    for element in page.css("form"):
        attributes = {name: value or "" for name, value in element.attributes.items()}
        action = attributes.get("action", "")
        # A form without an action is sent to the page itself, whatever its base is.
        target_url = resolved(base_url if action else page_url, action)
        forms.append(_form(element, attributes, target_url, has_base=base is not None))
    if page.root:
        forms.append(_form(page.root, None, target_url="", has_base=False))
    return forms


def _form(element: "LexborNode", attributes: dict[str, str] | None, target_url: str, has_base: bool) -> PageForm:
    controls: dict[str, Control] = {}
    hidden_names = []
    for node in element.css(_CONTROLS):
        name = node.attributes["name"] or ""
        control = _control(node)
        if name not in controls or control.role == "choice":
            controls[name] = control
        if control.role == "hidden":
            hidden_names.append(name)
    return PageForm(attributes, target_url, has_base, controls, hidden_names, _is_in_row(element))


def _control(element: "LexborNode") -> Control:
    input_type = (element.attributes.get("type") or "").lower()
    role = _ROLE_OF_TAG.get(element.tag) or _ROLE_OF_TYPE.get(input_type, "text")
    if element.tag == "textarea":
        return Control(role, element.text())
    return Control(role, element.attributes.get("value") or "")


def _is_in_row(element: "LexborNode") -> bool:
    ancestor = element.parent
    while ancestor:
        if ancestor.tag in ("tr", "li"):
            return True
        ancestor = ancestor.parent
    return False
