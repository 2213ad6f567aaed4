"""The flows that the script generator was developed on."""
