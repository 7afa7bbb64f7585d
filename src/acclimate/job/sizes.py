"""How much smaller and faster a run's student is than its teacher."""

import torch

from acclimate.data.run_data import RunData
from acclimate.deploy.model import Model
from acclimate.job.folder import Plan, RunFolder
from acclimate.models.cost import flops, latency, parameters
from acclimate.models.store import load_model
from acclimate.reporting.summary import Size

MEASURING_SECONDS = 2


def measure_sizes(plan: Plan, folder: RunFolder, data: RunData) -> dict[str, Size]:
    """On the first target image, or its first tile. A pruned model's teacher is the network before pruning."""
    config = plan.config
    if not config.has_student or data.target is None:
        return {}
    sizes = {}
    for role, stored in (("teacher", load_model(folder.teacher)), ("student", load_model(folder.model))):
        image = next(Model(stored, torch.device("cpu")).inputs(data.target.paths[:1]))[:1]
        network, name = stored.detector.eval(), stored.info.architecture.name.removeprefix("timm:")
        sizes[role] = Size(
            name=f"{name}, pruned" if config.prunes and role == "student" else name,
            parameters=parameters(network),
            gflops=round(flops(network, image)[0] / 1e9, 4),
            latency_ms=round(1000 * latency(network, image), 2),
        )
    return sizes
