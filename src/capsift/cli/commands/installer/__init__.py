"""The commands that put capsift into MCP clients, and check on it."""

from .doctor import doctor
from .install import install, uninstall, update
from .show import clients, config

COMMANDS = [install, update, uninstall, clients, config, doctor]
