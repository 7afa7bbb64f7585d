"""`acclimate demo`: a drawn data set, and the real pipeline on it."""
