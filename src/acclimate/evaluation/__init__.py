"""Metrics, label-free scores and statistics of features."""
