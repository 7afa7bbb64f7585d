"""The discriminators' losses against their definitions, and the direction and size of their gradients."""

import copy

import pytest
import tiny
import torch
import torch.nn.functional as F
from torchvision.ops import roi_align

from acclimate.config import Align
from acclimate.objectives.alignment import Alignment


@pytest.fixture(scope="module")
def seen():
    """A detector, with its maps, instances and regions on one batch."""
    model, batch = tiny.detector(smallest_anchor=3), tiny.labelled_batch()
    features = model.features(batch.images)
    sample = model.sample(features, batch.labels, batch.seeds)
    instances = model.instances(model.outputs(features, sample), sample)
    assert instances.valid.all() and len(instances.levels.unique()) > 2
    return model, model.maps(features), instances, sample.regions.boxes


def alignment_of(model, **settings):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        alignment = Alignment(Align(**settings), model).eval()
        for parameter in alignment.parameters():
            torch.nn.init.normal_(parameter, std=0.1)
    return alignment


def cross_entropy(logits, domain):
    return F.binary_cross_entropy_with_logits(logits, torch.full_like(logits, domain == "source"))


def check(ours, plain, inputs, factor, heads):
    """The heads get the plain form's gradient, and the detector `factor` times that."""
    tiny.assert_same_function(ours, plain, list(heads.parameters()), 1e-3)
    to_detector, expected = (torch.autograd.grad(x, inputs, retain_graph=True) for x in (ours, plain))
    tiny.assert_near(to_detector, [factor * gradient for gradient in expected], 1e-3)


def by_level(alignment, instances):
    pairs = zip(instances.vectors.flatten(0, 1), instances.levels.flatten(), strict=True)
    return torch.cat([alignment.instance_heads[level](vector) for vector, level in pairs])


@pytest.mark.parametrize("domain", ["source", "target"])
@pytest.mark.parametrize(("kind", "level"), [("aldi", 0), ("aldi", 4), ("at", 1)])
def test_one_image_discriminator(seen, kind, level, domain):
    model, maps, _, _ = seen
    alignment = alignment_of(model, image=kind, level=level)
    logits = alignment.image_heads[str(level)](maps[level])
    assert logits.shape[2:] == ((1, 1) if kind == "aldi" else maps[level].shape[2:])
    (ours,) = alignment.domain_losses(maps, None, domain).values()
    check(ours, 0.01 * cross_entropy(logits, domain), [maps[level]], -1, alignment)


def test_aldis_instance_discriminator(seen):
    model, maps, instances, _ = seen
    alignment = alignment_of(model, instance="aldi", instance_weight=0.5)
    plain = 0.5 * cross_entropy(alignment.instance_heads[0](instances.vectors), "target")
    check(*alignment.domain_losses(maps, instances, "target").values(), plain, [instances.vectors], -1, alignment)


@pytest.mark.parametrize("domain", ["source", "target"])
def test_sada(seen, domain):
    model, maps, instances, boxes = seen
    maps = [level.detach().requires_grad_() for level in maps]
    alignment = alignment_of(model, image="sada", instance="sada", consistency=True)
    image, instance, consistency = alignment.domain_losses(maps, instances, domain).values()

    logits = [head(level) for head, level in zip(alignment.image_heads.values(), maps, strict=True)]
    enlarged = [F.interpolate(x, maps[0].shape[2:], mode="bilinear", align_corners=True) for x in logits]
    check(image, cross_entropy(torch.stack(enlarged), domain), maps, -0.01, alignment)
    check(instance, cross_entropy(by_level(alignment, instances), domain), [instances.vectors], -0.1, alignment)

    under = [
        roi_align(logits[level][number, None].sigmoid(), [box[None]], 7, 1 / (4 << int(level)), aligned=True).mean()
        for number in range(len(boxes))
        for box, level in zip(boxes[number], instances.levels[number], strict=True)
    ]
    plain = (torch.stack(under) - by_level(alignment, instances).sigmoid()).abs().mean()
    check(consistency, plain, maps[:1], 0.001, alignment)
    check(consistency, plain, [instances.vectors], 0.01, alignment)


def test_discriminators_train_resume_and_stay_out_of_the_model():
    def new():
        return tiny.trainer(tiny.detector(), align=Align(image="sada", instance="sada"))

    batches = [tiny.labelled_batch(), tiny.unlabelled_batch(), tiny.unlabelled_batch()]
    trainer, resumed = new(), new()
    trainer.step(batches)
    weights = [each.method.helpers[0].image_heads["0"][0].weight for each in (trainer, resumed)]
    assert not torch.equal(*weights)
    assert trainer.method.teacher.model.state_dict().keys() == tiny.detector().state_dict().keys()
    resumed.load_state_dict(copy.deepcopy(trainer.state_dict()))
    assert trainer.step(batches).values == resumed.step(batches).values
    assert torch.equal(*weights)
