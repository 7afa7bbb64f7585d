import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from tiny import assert_near

from acclimate.data.reading import read_images
from acclimate.data.records import ImageSet
from acclimate.translation import pictures
from acclimate.translation.cyclegan import CycleGan, rate_at
from acclimate.translation.networks import Discriminator, Generator
from acclimate.translation.settings import Networks, Options, check_interval, choose_networks, most_steps

CPU = torch.device("cpu")


def spec(output="image"):
    return Networks(crop=32, width=4, blocks=1, output=output)


def sized(height, width):
    return ImageSet((), (), (), np.array([[height, width]]))


def test_a_gpu_gets_the_networks_and_the_schedule_of_the_paper():
    paper = choose_networks(Options(), sized(1024, 2048), sized(1024, 2048), on_gpu=True)
    with torch.device("meta"):
        generator, critic = Generator(paper), Discriminator(paper)
        assert critic(torch.empty(1, 3, 256, 256)).shape == (1, 1, 30, 30)
    millions = [sum(p.numel() for p in network.parameters()) / 1e6 for network in (generator, critic)]
    assert millions == pytest.approx([11.378, 2.765], abs=0.006)  # Less the biases that a norm would remove.
    assert (paper.load_size, paper.output) == (286, "image")
    steps = most_steps(Options(), 2975, on_gpu=True, timed=False)
    assert (steps, check_interval(steps, 2975, 40)) == (200 * 2975, 5 * 2975)
    assert [rate_at(step, 100) for step in (0, 50, 75, 100)] == [2e-4, 2e-4, 1e-4, 0]


def test_a_cpu_gets_networks_in_proportion_to_a_smaller_crop():
    large, small = sized(1024, 2048), sized(30, 41)
    assert choose_networks(Options(), large, large, False) == Networks(crop=64, width=16, blocks=3, output="change")
    assert choose_networks(Options(), small, small, False).crop == 40
    assert choose_networks(Options(crop=128, blocks=2), large, large, False).width == 32


def test_the_batched_losses_are_those_of_the_paper():
    gan = CycleGan(spec(), 0, CPU)
    gan.bf16 = False
    real = torch.rand(2, 3, 32, 32, generator=torch.Generator().manual_seed(0)) * 2 - 1
    (a, b), (to_b, to_a), (of_a, of_b) = real.split(1), gan.generators, gan.critics
    terms, fake = gan.generator_losses(real)
    expected = {
        "adversarial": ((of_b(to_b(a)) - 1) ** 2).mean() + ((of_a(to_a(b)) - 1) ** 2).mean(),
        "cycle": 10 * (F.l1_loss(to_a(to_b(a)), a) + F.l1_loss(to_b(to_a(b)), b)),
        "identity": 5 * (F.l1_loss(to_a(a), a) + F.l1_loss(to_b(b), b)),
    }
    assert_near(terms, expected)
    halves = [((of(x) - 1) ** 2).mean() + (of(y) ** 2).mean() for of, x, y in ((of_a, a, to_a(b)), (of_b, b, to_b(a)))]
    assert_near(gan.critic_loss(real, fake), sum(halves) / 2)


def test_full_pools_give_a_past_fake_half_of_the_time_and_each_only_once():
    gan = CycleGan(spec(), 0, CPU)
    shown = [int(gan.from_pools(torch.full((2, 3, 32, 32), float(s)), s)[1].mean()) for s in range(450)]
    past = [value for step, value in enumerate(shown) if value != step]
    assert shown[:50] == list(range(50))
    assert 160 < len(past) < 240
    assert len(set(past)) == len(past)


def test_an_untrained_change_leaves_every_pixel_of_the_upright_original(tmp_path):
    pixels, exif = np.random.default_rng(0).integers(256, size=(70, 45, 3), dtype=np.uint8), Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(pixels).save(tmp_path / "turned.png", exif=exif)
    (copy,) = pictures.copies_of(Generator(spec("change")), read_images(tmp_path, print), lambda _, copy: copy)
    np.testing.assert_array_equal(copy, np.rot90(pixels, -1))


def test_a_copy_made_in_strips_is_the_bicubic_enlargement_of_the_output(tmp_path, monkeypatch):
    image = Image.fromarray(np.random.default_rng(0).integers(256, size=(9, 13, 3), dtype=np.uint8)).resize((130, 91))
    image.save(tmp_path / "a.png")
    monkeypatch.setattr(pictures, "_STRIP_PIXELS", 130 * 10)
    generator = CycleGan(spec(), 0, CPU).generators[0]
    (copy,) = pictures.copies_of(generator, read_images(tmp_path, print), lambda _, copy: copy)
    drawn = generator(pictures.to_signed(np.array([pictures.shrunk(image, 32)]), CPU)).detach()
    expected = F.interpolate(127.5 * (drawn + 1), (91, 130), mode="bicubic", antialias=True).clamp(0, 255)
    np.testing.assert_allclose(copy, expected[0].permute(1, 2, 0), atol=0.6)
