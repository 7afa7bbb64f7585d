"""One writer for each output format. Each takes an image at a time, and replaces nothing until it has them all."""
