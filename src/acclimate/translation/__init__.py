"""Image translation between two domains by a CycleGAN, for UMT."""
