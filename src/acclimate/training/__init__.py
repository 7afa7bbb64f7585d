"""One loop that knows no method and no architecture."""
