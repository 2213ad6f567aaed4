"""Renders a case as a report, a list of indicators of compromise, or detection rules."""
