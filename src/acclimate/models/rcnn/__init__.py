"""Faster R-CNN with a feature pyramid, batched in fixed shapes."""
