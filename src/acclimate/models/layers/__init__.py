"""Layers that any model family can use."""
