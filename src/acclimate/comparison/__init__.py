"""Methods over seeds, each beside its own source-only twin and oracle."""
