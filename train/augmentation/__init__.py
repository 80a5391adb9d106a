"""Training views in which only the leaf can tell the answer: its surroundings, light and size are drawn by lot."""
