"""Devices, precision, memory, and when the host waits for a GPU."""

from acclimate.hardware.devices import autocast, choose_device, fastest_precision, usable_cores, without_autocast
from acclimate.hardware.memory import reusing_freed_memory
from acclimate.hardware.waiting import constants, must_not_wait, never_waiting, sent

__all__ = [
    "autocast",
    "choose_device",
    "constants",
    "fastest_precision",
    "must_not_wait",
    "never_waiting",
    "reusing_freed_memory",
    "sent",
    "usable_cores",
    "without_autocast",
]
