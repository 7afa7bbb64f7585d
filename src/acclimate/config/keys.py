"""The stages of a run, and the groups of settings that are treated alike."""

from typing import Literal

StageName = Literal["burn_in", "adapt"]
STAGES: tuple[StageName, ...] = ("burn_in", "adapt")
STEP_KEYS: dict[StageName, str] = {"burn_in": "burn_in_steps", "adapt": "steps"}

# With each switch, a run measures that setting after its burn-in.
MEASURED_KEYS = {"scale.measure": "scale.zoom", "distill.calibrate": "distill.class_thresholds"}

# These say how the work is laid out on the hardware, not what is computed, so a resumed run may change them.
# Only dropout and batch norms that train depend on the devices and the micro-batch.
LAYOUT_KEYS = frozenset(
    {"device", "devices", "micro_batch_size", "workers", "cache_gb", "checkpoint_seconds", "evaluate_every"}
)
