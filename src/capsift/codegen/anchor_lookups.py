"""Lookups that find a value in a reply's text by its *anchor*, the text just before it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import quote

from capsift.codecs.codec import CODECS, Codec
from capsift.content.field import Field
from capsift.content.walk import Node
from capsift.provenance.coincidence import is_distinctive
from capsift.provenance.id_mentions import Mention

from .anchor_patterns import patterns_for
from .expressions import Expression, Recode, call
from .json_lookups import Lookup
from .scriptable_codecs import is_scriptable
from .structure_lookups import Reached, StructureLookups, Wanted
from .variables import Variables

_NEEDS_NO_ESCAPES = re.compile(r"[0-9a-fA-F-]+")


class AnchorLookups:
    def __init__(self, wanted: Wanted, variables: Variables, structure: StructureLookups) -> None:
        self._wanted = wanted
        self._variables = variables
        self._structure = structure

    def within(self, outer: Reached, node: Node | None) -> Iterator[Lookup]:
        """Yield lookups that find the value in `outer`, a field whose text holds it.

        They search the whole text or, in an HTML page, only the rows that show the value's object, such as the table
        row of one order. For an object that the script creates, the rows come first.
        """
        if self._wanted.names_new_object:
            yield from self._searches_in_rows(outer, node)
            yield from self._searches(outer, node, is_object_row=False)
        else:
            yield from self._searches(outer, node, is_object_row=False)
            yield from self._searches_in_rows(outer, node)

    def _searches_in_rows(self, page: Reached, node: Node | None) -> Iterator[Lookup]:
        for row in self._structure.rows(page):
            yield from self._searches(row, node, is_object_row=True)

    def _searches(self, outer: Reached, node: Node | None, is_object_row: bool) -> Iterator[Lookup]:
        """Yield lookups that search the outer field's text for the value, in each of its encodings.

        `node` is the value's field, if it has one. With `is_object_row`, the text shows no other object than the
        value's, so taking the first match does not count as picking by position.
        """
        lead_in = self._lead_in_for(node)
        for written, codec in _written_forms(self._wanted.value, node):
            if codec and written == outer.text:  # the whole text is the encoded value, so there is nothing to search
                yield _decoded(outer.lookup, codec)
            for search in self._searches_for_text(written, outer, lead_in, is_object_row):
                yield _decoded(search, codec) if codec else search

    def _lead_in_for(self, node: Node | None) -> str:
        """Return a pattern for what must stand just before the value. A distinctive value needs none."""
        if node is None or is_distinctive(self._wanted.value):
            return ""
        return _lead_in(Mention(node, self._wanted.producer))

    def _searches_for_text(self, written: str, outer: Reached, lead_in: str, is_object_row: bool) -> Iterator[Lookup]:
        """Yield a lookup for each pattern that finds the text `written` in the outer field."""
        for pattern in patterns_for(outer.text, written, self._variables.redactor, lead_in):
            matches = re.findall(pattern, outer.text)
            if written not in matches:
                continue
            picked = self._pick(outer.lookup.expression, pattern, matches, written, is_object_row)
            yield Lookup(picked.expression, picked.is_by_position or outer.lookup.is_by_position)

    def _pick(
        self, live_text: Expression, pattern: str, matches: list[str], written: str, is_object_row: bool
    ) -> Lookup:
        """Return the lookup that picks `written` from the matches: the highest id, the first, or a later one."""
        if self._wanted.names_new_object and all(map(str.isdecimal, matches)) and max(matches, key=int) == written:
            return Lookup(call("highest", live_text, pattern))
        if matches[0] == written:
            may_match_other_objects = not is_object_row and len(set(matches)) > 1
            return Lookup(call("search", live_text, pattern), is_by_position=may_match_other_objects)
        position = -1 if matches[-1] == written else matches.index(written)
        return Lookup(call("search", live_text, pattern, position), is_by_position=True)


def _decoded(lookup: Lookup, codec: Codec) -> Lookup:
    return Lookup(Recode("decode", codec, lookup.expression), lookup.is_by_position)


def _written_forms(value: str, node: Node | None) -> Iterator[tuple[str, Codec | None]]:
    """Yield the ways in which a text may have the value, each with the codec that undoes it."""
    escape = _escape_of(node.field) if node else None
    # A live value may need the escapes of its place although the recorded one did not.
    if escape and not _NEEDS_NO_ESCAPES.fullmatch(value):
        yield value, escape
    yield value, None
    for codec in CODECS.escapes + CODECS.alphabets:
        for written in _encoded_forms(value, codec):
            if written != value and is_scriptable(codec):
                yield written, codec


def _escape_of(place: Field) -> Codec | None:
    """Return the codec that escapes the values in this place, if scripts have it."""
    codec = CODECS.get(place.via)
    return codec if codec and codec in CODECS.escapes and is_scriptable(codec) else None


def _encoded_forms(value: str, codec: Codec) -> list[str]:
    """Return the distinct texts that the codec's variants make of the value, or none if it cannot encode it."""
    forms = []
    with CODECS.guarding(codec.name), suppress(ValueError):
        forms = [variant.encode(value.encode()).decode() for variant in codec.variants()]
    return list(dict.fromkeys(forms))


def _lead_in(mention: Mention) -> str:
    """Return a pattern for the text that precedes a short value in its field, such as `page=` for the 2 of `page=2`."""
    field = mention.field
    if field.kind == "path":
        preceding_segment = mention.context.removesuffix("/")  # `issues` for the 7 of `/issues/7`
        return re.escape(preceding_segment) + r"\\?/"  # `issues/`, or `issues\/` in JSON
    if field.kind in ("query", "form"):
        return f"(?:{re.escape(field.name)}|{re.escape(quote(field.name))})="
    _, _, last_xml_element = str(field.steps[-1].key).rpartition("/")
    name = field.name or last_xml_element
    return re.escape(name) + r"[^<]{1,60}?(?<![A-Za-z0-9])"  # such as `note_id" value="`
