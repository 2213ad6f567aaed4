"""Runs the Wireshark programs, and knows what the installed version supports."""
