"""Checks for failures and slowness in DNS, TCP and TLS. docs/threats.md gives their thresholds and limits."""
