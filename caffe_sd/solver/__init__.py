"""Training: the loop, update rules, learning-rate policies and snapshots."""
