"""Datasets and their wrappers: image folders, seeds and packing."""
