"""Readers, image decoding, sampling and augmentation."""
