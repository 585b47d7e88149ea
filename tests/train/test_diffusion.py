import math

import cv2
import numpy as np
import pytest
import torch
from scipy import fft, stats

from fastpalm.bench.recipe_cases import ready_stepper
from fastpalm.generate import open_stream
from fastpalm.models.noise_schedule import NoiseSchedule
from fastpalm.ops import pcem
from fastpalm.runs import load_model
from fastpalm.synth import crease_palms, crease_patterns, vein_palms, vein_patterns
from fastpalm.train import Reading, Speed, train
from fastpalm.train.hybrid_loss import variational_bits
from fastpalm.train.plans import Plan
from tests.train.tiny import vpem
from tests.train.tiny.diffusion import CHANGES, OTHER
from tests.train.toy import write_set

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def palms(tmp_path_factory):
    return write_set(tmp_path_factory.mktemp("palms"))


@pytest.fixture
def ready(tmp_path):
    def ready(*data, reading=None, **changes):
        plan = Plan.of("diffusion", data, "small", None, reading).changed(**CHANGES | changes)
        return ready_stepper(plan, CPU, Speed("float32"), tmp_path)

    return ready


def written(folder, images):
    folder.mkdir()
    for number, image in enumerate(images):
        cv2.imwrite(str(folder / f"{number}.png"), image[0].mul(255).round().byte().numpy())
    return folder


def bits_by_the_book(x0, noise, predicted, v, t):
    """Nichol and Dhariwal's Eq. 4 to 15, for one value, with the KL integrated numerically."""
    betas = np.linspace(1e-4, 0.02, 1000)
    bar = np.cumprod(1 - betas)
    before = np.append(1, bar[:-1])
    tilde = betas * (1 - before) / (1 - bar)
    xt = math.sqrt(bar[t]) * x0 + math.sqrt(1 - bar[t]) * noise
    mean = (xt - betas[t] / math.sqrt(1 - bar[t]) * predicted) / math.sqrt(1 - betas[t])
    p = stats.norm(mean, math.sqrt(betas[t] ** ((1 + v) / 2) * tilde[max(t, 1)] ** ((1 - v) / 2)))
    if t == 0:
        top, bottom = np.inf if x0 == 1 else x0 + 1 / 255, -np.inf if x0 == -1 else x0 - 1 / 255
        return -math.log2(p.cdf(top) - p.cdf(bottom))
    centre = np.sqrt(before[t]) * betas[t] * x0 + np.sqrt(1 - betas[t]) * (1 - before[t]) * xt
    q = stats.norm(centre / (1 - bar[t]), math.sqrt(tilde[t]))
    x, width = np.linspace(*q.interval(1 - 1e-12), 400, retstep=True)
    return (q.pdf(x) * (q.logpdf(x) - p.logpdf(x))).sum() * width / math.log(2)


@pytest.mark.parametrize("t", [0, 1, 30, 999])
def test_the_loss_is_the_squared_error_plus_the_variational_term(t, ready, palms, monkeypatch):
    recipe = ready(palms, **OTHER, schedule="linear").recipe
    rows = [[-1, 0.2, 1], [0.5, -1.2, 0.1], [0.1, -0.4, 0.9], [-0.5, 0.3, 0.8]]
    clean, noise, predicted, v = (torch.tensor(row).view(1, 1, 1, 3) for row in rows)
    outputs, updates = (predicted.requires_grad_(), v.requires_grad_()), {}
    monkeypatch.setattr(recipe.model, "forward", lambda *_: outputs)
    batch = {"clean": clean, "noise": noise, "t": torch.tensor([t]), "patterns": 0, "styles": 0}
    losses = recipe.step(batch, updates.__setitem__)
    bits = np.mean([bits_by_the_book(*case, t) for case in zip(*rows, strict=True)])
    assert losses["mse"].item() == pytest.approx((0.16 + 0.64 + 0.64) / 3)
    assert losses["bits"].item() == pytest.approx(bits, rel=1e-3)
    assert updates["model"].item() == pytest.approx(0.48 + bits, rel=1e-3)
    by_prediction, by_v = torch.autograd.grad(updates["model"], outputs)
    torch.testing.assert_close(by_prediction, 2 / 3 * (predicted - noise))  # the mean is detached
    assert by_v.isfinite().all()
    assert t == 999 or by_v.all()


def test_whitened_values_have_no_ends():
    schedule, first = NoiseSchedule("cosine", "velocity"), torch.tensor([0])
    values = torch.tensor([-2.0, 0, 1]).view(3, 1, 1, 1, 1)
    assert len({variational_bits(schedule, x, x, 0 * x, first, False).item() for x in values}) == 1


def test_the_whitened_error_weighs_each_frequency(ready, palms):
    stepper = ready(palms, learned_variance=False)
    batch = stepper.batch_of(0)
    angle = (batch["t"].view(-1, 1, 1, 1) + 1 + 8) / 1008 * math.pi / 2
    velocity = angle.cos() * batch["noise"] - angle.sin() * batch["clean"]  # the net starts at 0
    weights = (np.hypot(*(np.indices((16, 16)) + 0.5) / 16) + 0.03) ** -1.5
    power = (fft.dctn(velocity.numpy(), axes=(2, 3), norm="ortho") ** 2).mean((0, 1))
    assert stepper.step_on(batch) == {
        "mse": pytest.approx(np.average(power, weights=weights), 1e-3)
    }


@pytest.mark.parametrize("streamed", [False, True])
def test_each_image_comes_with_its_own_creases(streamed, ready, tmp_path):
    folder = written(tmp_path / "set", crease_palms(range(6), [0] * 6))
    data, reading = ("synth:creases", Reading(ids=1)) if streamed else (folder, None)
    stepper = ready(data, reading=reading, size=128, batch=4)
    batch = stepper.batch_of(30)  # where a stream has begun its second lap
    images = stepper.recipe.model.decode(batch["clean"], batch["styles"])
    large = torch.nn.functional.interpolate(images, 256, mode="bilinear")
    masks = torch.nn.functional.avg_pool2d(pcem(large, fraction=0.05, preset="release-labels"), 2)
    assert (1 - masks - batch["patterns"]).abs().mean() < 0.002


def test_stretch_and_jitter(ready, tmp_path):
    folder = written(tmp_path / "set", torch.linspace(0.4, 0.6, 16).expand(2, 1, 16, 16))
    plain = {"whiten": False, "mirror": False, "batch": 64}
    stretched = ready(folder, stretch=True, **plain).batch_of(0)["clean"]
    assert stretched.aminmax() == (-1, 1)
    gains = ready(folder, jitter=0.1, **plain).batch_of(0)["clean"].mean((1, 2, 3)) + 1
    assert [x.item() for x in gains.aminmax()] == pytest.approx([0.9, 1.1], abs=0.02)


def test_each_source_is_a_style_unless_styles_are_off(tmp_path):
    noise = torch.rand(6, 1, 16, 16, generator=torch.Generator().manual_seed(0))
    data = [written(tmp_path / str(grey), grey + 0.1 * noise) for grey in (0.2, 0.7)]
    options = {"preset": "small", "device": "cpu", "steps": 2, **CHANGES}
    stream, ids = open_stream(train("diffusion", data, tmp_path / "two", **options).path), range(8)
    wanted = 0.25 + 0.5 * stream.styles(np.array(ids))
    np.testing.assert_allclose(stream(ids, [0] * 8).mean((1, 2, 3)), wanted, atol=0.03)
    assert len(set(wanted)) == 2
    pooled = train("diffusion", data, tmp_path / "one", styles=False, **options)
    assert load_model(pooled.path).spec.styles == 1


def test_training_teaches_it_to_follow_its_pattern(tmp_path):
    creases = crease_patterns(range(24), [0] * 24, size=64)
    grain = torch.rand(creases.shape, generator=torch.Generator().manual_seed(0))
    data = written(tmp_path / "set", 0.3 + 0.2 * creases + 0.02 * grain)
    changes = CHANGES | {"size": 64, "widths": (16,), "steps": 120, "batch": 4}
    run = train("diffusion", data, tmp_path / "run", preset="small", device="cpu", **changes)
    stream, ids = open_stream(run.path), range(8)
    images, ink = stream(ids, [0] * 8), 1 - stream.patterns(ids, [0] * 8)
    dips = torch.nn.functional.avg_pool2d(images, 5, 1, 2, count_include_pad=False) - images
    own, other = (np.corrcoef(dips.flatten(), x.flatten())[0, 1] for x in (ink, ink.roll(1, 0)))
    assert own > other + 0.15


def test_the_vein_chain_runs_from_images_to_new_identities(ready, tmp_path):
    data = written(tmp_path / "set", vein_palms(range(4), [0] * 4, size=32))
    options = {"preset": "small", "device": "cpu", "steps": 2, "batch": 2}
    extractor = train("vpem", data, tmp_path / "vpem", **options | vpem.CHANGES).path
    run = train("diffusion", data, tmp_path / "run", vpem=extractor, **options | CHANGES)
    stream, ids, samples = open_stream(run.path), [0, 0, 1], [0, 1, 0]
    assert torch.equal(stream.patterns(ids, samples), vein_patterns(ids, samples, size=16))
    assert torch.pdist(stream(ids, samples).flatten(1)).min() > 0

    stepper = ready(data, vpem=extractor, mirror=False)
    wanted = load_model(extractor).patterns(stepper.data.batch(0).images)
    torch.testing.assert_close(stepper.batch_of(0)["patterns"], wanted, atol=0.002, rtol=0)
    with pytest.raises(ValueError, match="where a vpem run is needed"):
        train("diffusion", data, tmp_path / "wrong", vpem=run.path, **options | CHANGES)
    again = train("diffusion", data, tmp_path / "wrong", vpem=extractor, **options | CHANGES)
    assert again.digest == run.digest


@pytest.mark.parametrize(
    "changes",
    [
        {"size": 100},
        {"size": 16},
        {"widths": (30, 32)},
        {"widths": ()},
        {"patch": 0},
        {"fraction": 0.0},
        {"margin": -1},
        {"dropout": 1.0},
        {"schedule": "sigmoid"},
        {"prediction": "noise"},
    ],
    ids=str,
)
def test_nonsense_is_refused_by_name(changes):
    with pytest.raises(ValueError, match=next(iter(changes))):
        Plan.of("diffusion", ["anywhere"], "small").changed(**changes)
