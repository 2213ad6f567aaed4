"""What a capture shows about a field, whatever its name: its form, its login, or the write that it guards."""
