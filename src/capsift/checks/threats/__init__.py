"""Checks for signs of hostile activity. docs/threats.md gives their thresholds and limits."""
