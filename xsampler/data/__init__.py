"""Readers of users' files: image folders and label files."""
