"""Reading, resizing and drawing pictures."""
