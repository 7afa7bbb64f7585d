"""A function for each command, with the command's arguments. The docstrings are the commands' help.

Imports are made in the functions, so that `--help` and `check` never wait for PyTorch.
"""
