"""Checks that examine a capture for failures, slowness and threats, and report each as a `Finding`."""
