"""Public functions that have a module each. Their docstrings are the help of their commands."""
