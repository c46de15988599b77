"""Stochastic depth: finding residual blocks, drawing them, and scaling them at test time."""
