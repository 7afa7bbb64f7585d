"""Judging models on the target without its labels: what they find there, and which one to deliver."""
