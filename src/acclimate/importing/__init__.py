"""Other libraries' checkpoints as models of ours, and the public COCO weights that come that way."""
