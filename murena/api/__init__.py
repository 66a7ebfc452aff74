"""The commands, as Python calls. Each is one transaction."""
