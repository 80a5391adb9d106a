"""The estate office's end: receiving from nodes, and the database."""
