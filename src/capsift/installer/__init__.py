"""Puts capsift into the settings of MCP clients, and checks the installation."""
