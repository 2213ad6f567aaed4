"""Scores both errors of masking, secrets shown and ordinary values hidden, for the benchmark and the tests."""
