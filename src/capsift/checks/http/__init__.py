"""Checks for failures, slowness, wasted requests and exposed secrets in a capture's HTTP traffic."""
