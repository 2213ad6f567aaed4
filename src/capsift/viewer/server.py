"""Runs the viewer's server on loopback."""

import socket
import sys
import threading
from contextlib import suppress
from types import FrameType

import uvicorn

from capsift.errors import ConfigurationError
from capsift.progress import Cancelled, Job

from .access import Tokens
from .app import build_app
from .session import Session

_HOST = "127.0.0.1"
_SHUTDOWN_GRACE_S = 2


class Viewer(uvicorn.Server):
    """The viewer's HTTP server.

    It listens from its creation on, so that its link can be given out before `serve_until_stopped` is called.
    """

    def __init__(self, session: Session, port: int = 0) -> None:
        """Port 0 picks a free one. Raises ConfigurationError if the port cannot be had."""
        try:
            self._listener = socket.create_server((_HOST, port))
        except OSError as error:
            raise ConfigurationError(f"Cannot listen on port {port}: {error.strerror}. Leave out --port.") from None
        # Without this, each reply's body waits 40 ms for the acknowledgement of its headers.
        self._listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        tokens = Tokens()
        origin = f"http://{_HOST}:{self._listener.getsockname()[1]}"
        self.link = f"{origin}/{tokens.link}/"
        self.launch_link = f"{origin}/{tokens.launch}/"
        """A link that leads to `link`, and that works only once."""
        self._session = session
        config = uvicorn.Config(
            build_app(session, tokens),
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            timeout_graceful_shutdown=_SHUTDOWN_GRACE_S,
        )
        super().__init__(config)

    def serve_until_stopped(self) -> None:
        """Serve until a signal comes or `should_exit` is set. The capture is opened meanwhile."""
        opening = threading.Thread(target=self._open_capture)
        opening.start()
        try:
            with self._listener, suppress(KeyboardInterrupt):
                self.run([self._listener])
        finally:
            self._session.stop()
            opening.join()

    def _open_capture(self) -> None:
        with suppress(Cancelled):
            outcome = self._session.open(Job())
            if not outcome.succeeded:
                error = outcome.envelope["error"]
                print(f"{error['error_type']}: {error['message']}", file=sys.stderr)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Cancel the running calls first, since the server waits for their replies."""
        self._session.stop()
        super().handle_exit(sig, frame)
