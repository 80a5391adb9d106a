"""Networks and their training: the only package that uses torch."""
