"""Networks' outputs to spots and verdicts."""
