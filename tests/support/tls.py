"""Real TLS records for the captures that tests write."""

import ssl
from contextlib import suppress

import trustme


class Secured:
    """Runs both ends of a TLS session, and puts their records on a link."""

    def __init__(self, link, keylog, version, host="app.test"):
        authority = trustme.CA()
        client, server = ssl.create_default_context(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.configure_trust(client)
        authority.issue_cert(host, common_name=host).configure_cert(server)
        client.maximum_version, client.keylog_filename = version, str(keylog)
        self.link, self.pipes = link, [(ssl.MemoryBIO(), ssl.MemoryBIO()) for _ in range(2)]
        self.ends = client.wrap_bio(*self.pipes[0], server_hostname=host), server.wrap_bio(*self.pipes[1], True)
        for sender in (0, 1, 0, 1, 0):
            with suppress(ssl.SSLWantReadError):
                self.ends[sender].do_handshake()
            self._flush(sender)

    def _flush(self, sender, lost=False):
        self.pipes[1 - sender][0].write(records := self.pipes[sender][1].read())
        (self.link.server if sender else self.link.client)(records, lost=lost)

    def talk(self, *messages, lost=()):
        """The client and the server in turn."""
        for turn, message in enumerate(messages):
            self.ends[turn % 2].write(message)
            self._flush(turn % 2, turn in lost)
