"""`edge adapt`: a new last layer for an estate's own photos. It needs no torch."""
