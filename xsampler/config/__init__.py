"""Plans from data: the dicts that YAML and JSON give."""
