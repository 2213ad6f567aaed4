"""The extractors of files from packets, a file for each protocol."""
