"""The command line: parse, call the library, present.

Each command is a module of its name with a click command called `command`. A module imports the
library inside its functions, so that `--help` is quick. No code belongs in this file, where the
modules `list` and `round` hide the built-ins.
"""
