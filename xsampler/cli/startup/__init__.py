"""Not for import. The folder is a package only so that it is installed."""
