"""The camera node and the `edge` command."""
