"""The packet index: one tshark pass, kept as Parquet tables and queried with SQL."""
