"""Objectives map a batch to named losses. A method is a list of them, plus a teacher."""
