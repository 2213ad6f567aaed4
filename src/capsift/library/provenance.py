"""Where values, cookies and a request's inputs come from."""

from .base import CaptureBase


class ProvenanceMethods(CaptureBase):
    pass
