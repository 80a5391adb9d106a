"""`edge evaluate`: scoring a bundle as it is deployed, without torch."""
