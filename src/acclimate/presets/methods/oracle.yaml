# An upper bound: source-only training, but on the labels of the target.
labels: target
