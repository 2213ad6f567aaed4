"""The commands that add capsift to the settings of MCP clients, and check the installation."""

from .doctor import doctor
from .install import install, uninstall, update
from .show import clients, config

COMMANDS = [install, update, uninstall, clients, config, doctor]
