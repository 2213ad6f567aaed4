"""Reads the body of one of Charles' responses within a time limit, and keeps what arrived if the transfer fails."""

import io
import time
from http.client import HTTPException, HTTPResponse
from typing import Any

from capsift import progress

_READ_BUFFER_BYTES = 64 * 1024


class _RawBody(io.RawIOBase):
    """Reads a response within a time limit. A failure is kept in `failure`, and looks like the end of the body."""

    def __init__(self, response: HTTPResponse, timeout_ms: int) -> None:
        self._response = response
        self._seconds_left = timeout_ms / 1000
        self.size = 0
        self.failure = ""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        progress.checkpoint()
        if self.failure:
            return 0
        try:
            data = self._receive(len(buffer))
        except TimeoutError:
            self.failure = "it took too long (export_timeout_ms)"
            return 0
        except (OSError, HTTPException):
            self.failure = "it broke off"
            return 0
        self.size += len(data)
        buffer[: len(data)] = data
        return len(data)

    def _receive(self, size: int) -> bytes:
        if self._seconds_left < 0:
            raise TimeoutError
        began = time.monotonic()
        data = self._response.read1(size)
        self._seconds_left -= time.monotonic() - began  # only the wait counts, not what the reader does meanwhile
        bytes_still_due = self._response.length  # None if no length was announced
        if not data and bytes_still_due:
            raise ConnectionError
        return data


class Download(io.BufferedReader):
    """A response's body. If the transfer fails it just ends, so that what arrived can be used."""

    def __init__(self, response: HTTPResponse, timeout_ms: int) -> None:
        self._body = _RawBody(response, timeout_ms)
        super().__init__(self._body, _READ_BUFFER_BYTES)

    @property
    def size(self) -> int:
        """How many bytes have arrived."""
        return self._body.size

    @property
    def failure(self) -> str:
        """Why it ended early, or an empty string."""
        return self._body.failure
