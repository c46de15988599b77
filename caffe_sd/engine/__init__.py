"""Builds layers and blobs from a graph, and runs passes over them."""
