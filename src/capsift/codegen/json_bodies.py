"""Turns a request's JSON body into an expression for a script.

If the body is a document that the client read, changed and wrote back, the script fetches the document again and
applies only the change. `read` and `written` are the two recorded versions. *Fresh* and *live* mean the script's copy.
"""

import re
from typing import Any

from capsift.content.decoder_input import Content
from capsift.content.field import Field, JsonPath
from capsift.content.json_numbers import Number
from capsift.content.text import well_formed
from capsift.content.walk import body_field, children
from capsift.provenance.request_chain import Link
from capsift.provenance.written_back_json import Document, json_in

from .expressions import REPLY_TEXT, Expression, Item, Items, Spread, Table, call
from .field_templates import Templates
from .input_expressions import Holes
from .json_comparison import IDENTIFYING_KEYS, ListChange, is_same
from .json_lookups import JsonLookups

# An integer as every language writes it, and short enough for Python to read: not `-0` or `007`.
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,600}")


class JsonBodies:
    def __init__(self, link: Link, holes: Holes, templates: Templates, notes: list[str]) -> None:
        self._link = link
        self._holes = holes
        self._variables = holes.variables
        self._templates = templates
        self._notes = notes
        leaves = children(body_field(Content.of(link.exchange.request)))
        self._leaves: dict[object, Field] = {leaf.steps[0].key: leaf for leaf in leaves}
        """The fields that hold the body's values, by their JSON path, such as `("items", 0, "id")`."""
        self._fresh_parts: dict[JsonPath, Expression] = {}
        """The parts of the body that are built from a live document, by path. `data` puts them in their place."""

    def has_only_plain_numbers(self) -> bool:
        """Return whether every language writes each number as it was recorded."""
        for leaf in self._leaves.values():
            if not leaf.is_number or _PLAIN_INTEGER.fullmatch(leaf.value):
                continue
            survives_as_float = repr(float(leaf.value)) == leaf.value  # `1.5` does, and `1.50` does not
            if self._templates.inputs_in(leaf) or not survives_as_float:
                return False
        return True

    def data(self, node: Any, path: JsonPath = ()) -> Expression:
        """Return an expression for the part of the recorded body that lies at this path."""
        if path in self._fresh_parts:
            return self._fresh_parts[path]
        if isinstance(node, dict):
            return Table(tuple((self._key(key), self.data(member, (*path, key))) for key, member in node.items()))
        if isinstance(node, list):
            return Items(tuple(self.data(item, (*path, position)) for position, item in enumerate(node)))
        if node is None or isinstance(node, bool):
            return node
        value = self._templates.value(self._leaves[path])
        if isinstance(node, str):
            return value
        return _number(node, value)

    def _key(self, key: str) -> Expression:
        return self._variables.literal_name(well_formed(key))

    def changed_document(self, body: Any) -> Expression | None:
        """Return the body as the live document with the recorded change, if it is such a document."""
        document = self._link.context.document
        if document is None:
            return None
        fresh = self._fresh_document(document)
        if fresh is None:
            return None
        path = document.path_in_request
        written = body
        for key in path:
            written = written[key]
        self._fresh_parts[path] = self._changed(written, path, document.as_read, fresh)
        return self.data(body)

    def _fresh_document(self, document: Document) -> Expression | None:
        """Return the variable that holds the live document, or None if the script cannot get at it."""
        index = document.read.index
        path = document.path_in_response
        has_secret_key = not all(self._variables.is_safe(key) for key in path if isinstance(key, str))
        if has_secret_key or not self._holes.is_sent(index):
            self._notes.append(f"its body is the document of response {index} as it was recorded, and may be stale")
            return None
        names_created_object = any(sent.source.created_by is not None for sent in self._link.inputs)
        lookups = JsonLookups(self._variables.typed, names_created_object, self._variables.is_safe)
        recorded_response = json_in(self._holes.history.whole(index).response)
        lookup = lookups.follow(call("exact_json", REPLY_TEXT), recorded_response, path)
        if lookup.is_by_position:
            self._notes.append(f"its document is taken from a list of response {index} by its position")
        return self._holes.assign_after(index, (index, path), "document", lookup.expression)

    def _changed(self, written: Any, path: JsonPath, read: Any, fresh: Expression) -> Expression:
        """Return an expression for `written`, the value at this path of the body, that reuses what did not change.

        `read` is the recorded value before the change, and `fresh` is the expression for its live counterpart.
        """
        if is_same(written, read):
            return fresh
        if isinstance(written, dict) and isinstance(read, dict):
            return self._changed_object(written, path, read, fresh)
        if isinstance(written, list) and isinstance(read, list):
            return self._changed_list(ListChange(read, written), path, fresh)
        return self.data(written, path)

    def _changed_object(
        self, written: dict[str, Any], path: JsonPath, read: dict[str, Any], fresh: Expression
    ) -> Table:
        """Return the live object with the changed members. If one was removed, the others are listed one by one."""
        members: list[tuple[Expression, Expression] | Spread]
        if read.keys() <= written.keys():
            members = [Spread(fresh)]
            listed_keys = [key for key in written if key not in read or not is_same(written[key], read[key])]
        else:
            members = []
            listed_keys = list(written)
        for key in listed_keys:
            name = self._key(key)
            if key in read:
                value = self._changed(written[key], (*path, key), read[key], Item(fresh, name))
            else:
                value = self.data(written[key], (*path, key))
            members.append((name, value))
        return Table(tuple(members))

    def _changed_list(self, change: ListChange, path: JsonPath, fresh: Expression) -> Expression:
        """Return the live list with the recorded change. New items go in front of the live ones, or after them."""
        obstacle = change.why_not_repeatable()
        if obstacle:
            self._notes.append(f"a list in its document is sent as recorded, since {obstacle}")
            return self.data(change.written, path)
        kept = self._kept_items(change, path, fresh)
        in_front, at_end = change.added_positions()
        if not in_front and not at_end:
            return kept
        front = [self.data(change.written[position], (*path, position)) for position in in_front]
        back = [self.data(change.written[position], (*path, position)) for position in at_end]
        return Items((*front, Spread(kept), *back))

    def _kept_items(self, change: ListChange, path: JsonPath, fresh: Expression) -> Expression:
        """Return the live list without the items that were removed, and with the changes to the others."""
        kept = fresh
        for old, new_position in change.new_positions():
            if new_position is None:
                kept = call("without", kept, self._live_item(fresh, old, change.id_key))
                continue
            new = change.written[new_position]
            if not is_same(new, old):
                live = self._live_item(fresh, old, change.id_key)
                kept = call("replaced", kept, live, self._changed(new, (*path, new_position), old, live))
        return kept

    def _live_item(self, fresh: Expression, old: Any, id_key: str) -> Expression:
        """Return an expression for the live list's counterpart of a recorded item.

        An object is found by a value that the user typed, if it has one, and otherwise by an identifying key.
        """
        if old is None or isinstance(old, bool):
            return old
        if not id_key:  # a string or a number, which is its own counterpart
            text = self._variables.literal(str(old))
            return text if isinstance(old, str) else call("Number", text)
        for key, value in old.items():
            if isinstance(value, str) and value in self._variables.typed:
                with_typed_name = call("having", fresh, self._key(key), self._variables.typed[value])
                # Take the last match, since an earlier run of the script may have made an item of the same name.
                return Item(with_typed_name, -1)
        key = self._key_without_secret(old, id_key)
        return Item(call("having", fresh, key, self._variables.literal(str(old[key]))), 0)

    def _key_without_secret(self, item: dict[str, Any], id_key: str) -> str:
        """Return `id_key` or, if the item's id is a secret, an identifying key whose value is not, if there is one."""
        present = [key for key in IDENTIFYING_KEYS if isinstance(item.get(key), str | int)]
        harmless = [key for key in present if not self._variables.redactor.would_hide(str(item[key]))]
        if harmless and id_key not in harmless:
            return harmless[0]
        return id_key


def _number(recorded: int | Number, text: Expression) -> Expression:
    """Return an expression for a number of the body.

    `text` is the expression for the number's text, and is a plain string if the number is a constant. A constant that
    prints as it was recorded becomes a literal. Any other number is converted from `text` when the script runs.
    """
    if isinstance(recorded, int):
        return recorded if text == str(recorded) else call("int", text)
    if isinstance(recorded, Number) and text == recorded.text and repr(float(recorded)) == recorded.text:
        return recorded
    return call("Number", text)
