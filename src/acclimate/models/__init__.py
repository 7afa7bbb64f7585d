"""Detectors behind one protocol, and their files. Nothing here knows about domains."""
