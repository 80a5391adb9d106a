"""The `edge` command. Each module imports what is slow inside its command, so that `--help` is quick."""
