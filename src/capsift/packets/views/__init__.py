"""Packets and streams as a reader sees them, with the secrets in their bytes hidden."""
