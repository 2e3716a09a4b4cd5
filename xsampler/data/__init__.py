"""Readers of users' files: image folders and label files. They need only the primitives."""
