"""From verdicts on frames to findings and coverage on the ground."""
