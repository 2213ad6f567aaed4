"""Reconstructs the traffic behind a finding: its look-ups, connections, certificates, requests, logins and files."""
