"""Reading one column of labels, weights or lengths from a file. `label_file` is the way in."""
