"""The command line: one module a command, each importing torch only when it runs."""
