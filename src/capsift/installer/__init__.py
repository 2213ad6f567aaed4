"""Adds capsift to the settings of MCP clients, and checks the installation."""
