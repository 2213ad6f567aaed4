"""Totals, groups, protocol summaries and SQL."""

from .base import CaptureBase


class StatisticsMethods(CaptureBase):
    pass
