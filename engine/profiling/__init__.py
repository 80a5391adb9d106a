"""Where the time of a frame goes, and whether a board gives the right answers."""
