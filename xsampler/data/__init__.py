"""Users' files: image folders and label lists."""
