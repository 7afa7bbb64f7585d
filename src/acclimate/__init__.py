"""Adapt an object detector to a new site, season or sensor from unlabelled images."""
