import logging

import pytest


@pytest.fixture(autouse=True, scope="session")
def without_trace_logs():
    """pytest listens to loggers that do not propagate, and PyTorch traces more slowly if this one has a listener."""
    logging.getLogger("torch.__trace").propagate = True
