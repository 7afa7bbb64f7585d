"""Classifiers on any timm network."""
