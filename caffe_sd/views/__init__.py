"""Things to look at: a net's layers and blocks, and a run's log."""
