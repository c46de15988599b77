"""Databases, images and data sets, and turning them into batches. Nothing here needs torch."""
