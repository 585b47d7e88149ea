"""Each page's examples run in their order, on stand-in palms and tiny networks."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

from fastpalm.cli import main
from fastpalm.data import to_bytes, write_image
from fastpalm.synth import crease_palms
from fastpalm.train import train
from fastpalm.train.plans import Plan
from tests.train.tiny import tiny

CHECKOUT = Path(__file__).parents[1]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in CHECKOUT.glob("docs/*.md"))]
BLOCK = re.compile(r"```(python|sh|console)\n(.*?)```", re.DOTALL)
COMMAND = re.compile(r"^(?:\$ |torchrun .*?-m )?fastpalm (?!bench)(.*)", re.MULTILINE)
# Runs that a page may use without making them.
RUNS = {"runs/creases": "pce-creases", "runs/texture": "pce-texture", "runs/diffusion": "diffusion"}
SHAPES = {
    "README.md": {"palms": (3, 1, 256, 256)},
    "docs/ops.md": {"ink": (1, 1, 256, 256)},
    "docs/patterns.md": {"veins": (64, 1, 128, 128), "ink": (1, 1, 256, 256)},
}


class Thumbnails(torch.nn.Module):
    """Stands in for DINOv2, whose weights are a download."""

    name = "thumbnails"

    def forward(self, images):
        return F.adaptive_avg_pool2d(images.float(), 3).flatten(1)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """The folders and files that the pages take to be the reader's."""
    root = tmp_path_factory.mktemp("inputs")
    sets = {
        "palms/{palm:03}/{visit}_1.png": 400,
        "tongji/{palm:03}/{visit}_1.png": 400,
        "Tongji/ROI/session{visit}/{number:05}.png": 40,
        "photos/{palm}/L_day{visit}.png": 4,
        **{f"{name}/{{palm}}/{{visit}}.png": 4 for name in ("veins", "casia", "polyu")},
    }
    for seed, (template, count) in enumerate(sets.items()):
        for visit in (1, 2):
            images = to_bytes(crease_palms(range(count), [visit] * count, seed=seed, size=48))
            for palm, image in enumerate(images):
                path = root / template.format(palm=palm + 1, visit=visit, number=10 * palm + 1)
                path.parent.mkdir(parents=True, exist_ok=True)
                write_image(path, image[0])
    for name, visit in (("a", 1), ("b", 2)):
        shutil.copy(root / f"palms/001/{visit}_1.png", root / f"{name}.png")
    return root


def shrink(monkeypatch):
    changed = Plan.changed

    def tiny_plan(plan, **changes):
        small = tiny(plan.recipe) | {"steps": 1}
        return changed(plan, **changes | small | ({"renderer": "small"} if "pool" in small else {}))

    monkeypatch.setattr(Plan, "changed", tiny_plan)
    monkeypatch.setattr("fastpalm.experiments.Design.diffusion_set", (4, 2))
    monkeypatch.setattr("fastpalm.metrics.features._Dinov2", lambda *_: Thumbnails())


def smaller(code):
    code = re.sub(r"\b(ids[ =])(4000|500)\b", r"\g<1>6", code.replace("\\\n", " "))
    return re.sub(r"\b(samples[ =])(\d\d+|7)\b", r"\g<1>2", code)


@pytest.mark.parametrize("page", PAGES)
def test_examples_run(page, inputs, tmp_path, monkeypatch):
    text = (CHECKOUT / page).read_text(encoding="utf-8")
    for link in re.findall(r"\]\(([\w/.-]+)[#)]", text):
        assert (CHECKOUT / page).parent.joinpath(link).exists(), link
    examples = "".join(code for _, code in BLOCK.findall(text))
    monkeypatch.chdir(tmp_path)
    shrink(monkeypatch)
    for path in inputs.iterdir():
        Path(path.name).symlink_to(path)
    for run, recipe in RUNS.items():
        if run in examples and f"--out {run}" not in examples:
            train(recipe, "veins", run, preset="small", device="cpu")
    labels = torch.arange(200) // 2
    names = {
        "images": torch.rand(2, 1, 64, 64),
        "embeddings": torch.randn(200, 8),
        "labels": labels,
    }
    for language, code in BLOCK.findall(text):
        if language == "python":
            exec(smaller(code), names)
            continue
        for line in COMMAND.findall(smaller(code)):
            try:
                status = main(shlex.split(line, comments=True))
            except SystemExit as stop:  # after --help
                status = stop.code
            assert status == 0, line
    for name, shape in SHAPES.get(page, {}).items():
        assert names[name].shape == shape
        assert names[name].any()
