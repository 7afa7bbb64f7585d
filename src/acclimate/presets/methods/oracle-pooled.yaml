# An upper bound: source-only training, but on the labels of both domains together.
labels: pooled
