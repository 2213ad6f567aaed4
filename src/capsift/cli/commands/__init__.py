"""The commands that do not correspond to an MCP tool. Each module lists its commands in `COMMANDS`."""
