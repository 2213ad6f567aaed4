"""Collects the secrets of the HTTP in connections, without keeping the exchanges.

Every reply on a packet capture waits for these, so they must not depend on the store, its cost or its limits. They are
the same as the store finds.
"""

import hashlib

from capsift.content.decoders import is_media, readable_form
from capsift.content.field import Content
from capsift.formats.proto import Schema
from capsift.model import Exchange, Side
from capsift.packets.http import exchanges, framers
from capsift.packets.reassembly.connections import Connection
from capsift.redaction.collector import SecretCollector
from capsift.redaction.secret import Secret
from capsift.redaction.signs import MAY_HOLD_SECRET
from capsift.settings import Settings


class HttpSecrets:
    def __init__(self, settings: Settings, schema: Schema | None) -> None:
        self.found: set[Secret] = set()
        self._max_body_bytes = settings.max_body_bytes
        self._schema = schema
        self._collector = SecretCollector(settings)
        self._walked_digests: set[bytes] = set()

    def add_connection(self, connection: Connection) -> None:
        for layer, transaction in framers.transactions(connection):
            self._add_exchange(exchanges.content_of(connection, layer, transaction, self._max_body_bytes))

    def _add_exchange(self, exchange: Exchange) -> None:
        self.found.update(self._collector.in_head(exchange))
        for side, message in exchange.sides():
            if message.body.data:
                message_type = self._schema.for_call(exchange.target.path, side) if self._schema else None
                self._add_content(Content.of(message, message_type), side)
        for websocket_message in exchange.messages:
            if websocket_message.data:
                self._add_content(Content(websocket_message.data), websocket_message.side)

    def _add_content(self, content: Content, side: Side) -> None:
        if is_media(content):
            return
        readable = readable_form(content)
        if not content.message_type and not MAY_HOLD_SECRET.search(readable or content.data):
            return
        digest = hashlib.sha256(content.data).digest()
        if digest not in self._walked_digests:
            self._walked_digests.add(digest)
            self.found.update(self._collector.in_content(content, readable, side))
