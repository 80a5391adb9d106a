"""What is fitted after training. Nothing here needs torch."""
