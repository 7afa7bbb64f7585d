"""`python -m acclimate`, which is also what `torchrun -m acclimate` runs."""

from acclimate.cli import main

main()
