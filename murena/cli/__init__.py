"""The command line: a thin layer over `murena.connect`. Nothing heavy is imported until a command runs."""

from murena.cli import commands, demo
from murena.cli.running import main

__all__ = ["commands", "demo", "main"]
