"""Telling the user what a run did."""
