"""Ready-made pieces of an experiment: residual nets, data sets and the demo."""
