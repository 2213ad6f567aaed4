"""New packet captures made from this one."""

from .base import CaptureBase


class EditMethods(CaptureBase):
    pass
