"""The subcommands. Each is the `command` of the module that is named after it."""
