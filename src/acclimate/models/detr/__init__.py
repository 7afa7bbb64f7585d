"""DETR and its descendants. The networks are transformers', which is imported only when one is built."""
