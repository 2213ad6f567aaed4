"""What an HTML page shows to its reader: its text, its error messages, and whether it asks for a password."""

import re
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from capsift.checks.grouping import distinct_texts
from capsift.content.decoder_input import Content
from capsift.model import Exchange

if TYPE_CHECKING:
    from selectolax.lexbor import LexborHTMLParser, LexborNode

_NEVER_SHOWN = ["script", "style", "template", "noscript", "textarea", "select", "button", "svg"]
# These tags separate words on the screen, even where the HTML has no space.
_LINE_END = re.compile(r"(?i)<br\b|</(?:div|p|td|li|h[1-6])>")
_HIDING_STYLE = re.compile(r"(?i)display\s*:\s*none|visibility\s*:\s*hidden")
_HIDING_CLASSES = {"hidden", "hide", "d-none", "is-hidden"}
# A mark is sought in an element's class, id and role, as in `class="alert alert-danger"`.
_ERROR_MARK = re.compile(r"(?i)error|danger|invalid|negative|fail|critical|(?<![a-z])err(?![a-z])")
_NOTICE_MARK = re.compile(r"(?i)alert|warn|flash|notice|notif|message|msg|feedback")
_SUCCESS_MARK = re.compile(r"(?i)success|positive")
_NEVER_MESSAGES = ("a", "input", "label", "form", "body", "html")
_SHORTEST_MESSAGE = 4
LONGEST_MESSAGE = 300
MAX_MESSAGES = 2
"""How many of a response's messages a finding quotes."""
_MAX_NEW_LINES_OF_SAME_PAGE = 3


class Destination(NamedTuple):
    tag: str
    url: str


class Page:
    """The page in a response. Any other response gives an empty page."""

    def __init__(self, exchange: Exchange | None) -> None:
        self.html = ""
        if exchange and "html" in exchange.response.mime:
            self.html = Content.of(exchange.response).text

    @cached_property
    def _tree(self) -> "LexborHTMLParser":
        from selectolax.lexbor import LexborHTMLParser

        with_spaces_at_line_ends = _LINE_END.sub(r" \g<0>", self.html)
        tree = LexborHTMLParser(with_spaces_at_line_ends)
        tree.strip_tags(_NEVER_SHOWN)
        return tree

    @cached_property
    def password_names(self) -> list[str]:
        """The name of each password box, or an empty string for one without a name."""
        if "password" not in self.html.lower():
            return []
        boxes = [node for node in self._tree.css("input") if _attribute(node, "type").lower() == "password"]
        return [_attribute(box, "name") for box in boxes]

    @cached_property
    def errors(self) -> list[str]:
        """The texts that the page marks as errors."""
        if not self.html:
            return []
        return self._marked_texts(_ERROR_MARK)

    @cached_property
    def notices(self) -> list[str]:
        """The texts that the page marks as messages of any kind but success."""
        return self._marked_texts(_NOTICE_MARK)

    @cached_property
    def lines(self) -> list[str]:
        """The distinct texts between two tags that are visible and have a message's length."""
        if not self._tree.body:
            return []
        texts = [node for node in self._tree.body.traverse(include_text=True) if node.tag == "-text"]
        return distinct_texts(_message_of(node) for node in texts)

    @cached_property
    def destinations(self) -> set[Destination]:
        """Where the page's links, forms and frames lead. Relative URLs stay relative."""
        destinations: set[Destination] = set()
        for tag, name in (("a", "href"), ("form", "action"), ("frame", "src"), ("iframe", "src")):
            destinations.update(Destination(tag, _attribute(node, name)) for node in self._tree.css(tag))
        return destinations

    def _marked_texts(self, mark: re.Pattern[str]) -> list[str]:
        """Return the texts of the elements whose class, id or role matches. Of nested ones, the outermost counts."""
        texts = []
        for node in self._tree.css("[class], [id], [role]"):
            marks = " ".join(_attribute(node, name) for name in ("class", "id", "role"))
            is_marked = mark.search(marks) and not _SUCCESS_MARK.search(marks)
            if is_marked and _may_be_message(node):
                texts.append(_message_of(node))
        texts = distinct_texts(texts)
        return [text for text in texts if not _is_part_of_another(text, texts)]


def new_errors(page: Page, earlier: Page) -> list[str]:
    """Return the errors that the earlier page did not show yet."""
    return [text for text in page.errors if text not in earlier.errors]


def new_message(page: Page, earlier: Page) -> str:
    """Return what a page says that the earlier one with the same form did not, or an empty string."""
    errors = new_errors(page, earlier)
    notices = [text for text in page.notices if text not in earlier.notices]
    # Sentences are preferred, since a single word is more often the label of the field that is at fault.
    for texts in (_sentences(errors), _sentences(notices), errors, notices):
        if texts:
            return "; ".join(texts[:MAX_MESSAGES])
    return _longest_new_line(page, earlier)


def _longest_new_line(page: Page, earlier: Page) -> str:
    """Return the longest text that was added to the page, or an empty string if the two pages differ widely."""
    if not earlier.html:
        return ""
    known = set(earlier.lines)
    added = [line for line in page.lines if line not in known]
    if len(added) > _MAX_NEW_LINES_OF_SAME_PAGE:
        return ""
    return max(added, key=len, default="")


def _may_be_message(node: "LexborNode") -> bool:
    """Return False for a link, a label, a form, the whole page, and any input or its wrapper.

    Pages give these a class such as `has-error` too, although their text is no message.
    """
    return node.tag not in _NEVER_MESSAGES and node.css_first("input") is None


def _is_part_of_another(text: str, texts: list[str]) -> bool:
    return any(text != other and text in other for other in texts)


def _sentences(texts: list[str]) -> list[str]:
    """Return the texts of several words. Those that are not ASCII count too, since some scripts use no spaces."""
    return [text for text in texts if " " in text or not text.isascii()]


def _attribute(node: "LexborNode", name: str) -> str:
    return node.attributes.get(name) or ""


def _message_of(node: "LexborNode") -> str:
    """Return the visible part of the node's text if it has a message's length, or else an empty string.

    A long text is dropped rather than shortened, since half of a secret would not be masked.
    """
    whole_text = " ".join(node.text().split())
    if not _SHORTEST_MESSAGE <= len(whole_text) <= LONGEST_MESSAGE or _is_hidden(node):
        return ""
    text = _text_outside_hidden_elements(node)
    return text if len(text) >= _SHORTEST_MESSAGE else ""


def _text_outside_hidden_elements(root: "LexborNode") -> str:
    pieces = []
    pending = [root]
    while pending:
        node = pending.pop()
        if node.tag == "-text":
            pieces.append(node.text())
        elif node.is_element_node and not _hides_its_content(node):
            pending += reversed(list(node.iter(include_text=True)))
    return " ".join("".join(pieces).split())


def _is_hidden(node: "LexborNode") -> bool:
    element = node.parent if node.tag == "-text" else node
    while element and element.tag not in ("body", "html"):
        if _hides_its_content(element):
            return True
        element = element.parent
    return False


def _hides_its_content(element: "LexborNode") -> bool:
    if "hidden" in element.attributes or _HIDING_STYLE.search(_attribute(element, "style")):
        return True
    return not _HIDING_CLASSES.isdisjoint(_attribute(element, "class").split())
