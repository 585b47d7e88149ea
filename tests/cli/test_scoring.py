"""`fastpalm eval` and `fastpalm compare`."""

import json
import shutil
import typing
from pathlib import Path

import pytest

from fastpalm.cli import main
from fastpalm.data import find_palms, load_palms
from fastpalm.data.layouts import LAYOUTS
from fastpalm.metrics import CodeMatcher, compare, cosine, evaluate, verification
from fastpalm.set_options import Layout
from tests.data.palms import load, save
from tests.metrics.stand_ins import shot


@pytest.fixture
def fastpalm(tmp_path, monkeypatch, capsys, device):
    """Run a command line beside a set of five palms, and return (status, out, err)."""
    monkeypatch.chdir(tmp_path)
    for palm in range(5):
        for sample in range(4):
            save(tmp_path / f"set/{palm}/{sample // 2 + 1}_{sample}.png", shot(palm, sample))
    return lambda line: (main([*line.split(), "--device", device]), *capsys.readouterr())


def test_the_layouts_spelled_out_to_spare_an_import_are_the_librarys():
    assert typing.get_args(Layout) == LAYOUTS


def test_eval_prints_writes_and_draws_and_can_be_run_again(fastpalm):
    assert fastpalm("eval set --json out/scores.json --palms 1-2")[0] == 0
    status, out, err = fastpalm("eval set --json out/scores.json")
    assert (status, err) == (0, "")
    assert "Layout folders: 5 palms (0 to 4), 20 images, 4 a palm" in out
    assert "All pairs: 30 genuine, 160 impostor" in out
    assert "Across captures: 20 genuine, 80 impostor" in out
    assert "1e-4    none: it takes 10,000 impostor pairs" in out
    found = json.loads(Path("out/scores.json").read_text())
    assert (found["palms"], found["images"], found["eer"], found["rank1"]) == (5, 20, 0, 1)
    assert found["tar"] == {"1e-2": 1, "1e-3": None, "1e-4": None, "1e-5": None, "1e-6": None}
    assert (found["across_captures"]["eer"], found["across_captures"]["tar"]["1e-2"]) == (0, None)
    assert load(Path("out/scores.png")).std() > 10


@pytest.mark.parametrize(("name", "start"), [("a.svg", b"<?xml"), ("a.PDF", b"%PDF")])
def test_a_set_without_captures_in_other_pictures(fastpalm, name, start):
    Path("list.txt").write_text("set/0/1_0.png a\nset/0/1_1.png a\nset/1/1_0.png b\n")
    for _ in range(2):
        assert fastpalm(f"eval list.txt --plot {name} --json a.json")[0] == 0
    assert Path(name).read_bytes().startswith(start)
    assert "across_captures" not in json.loads(Path("a.json").read_text())


def test_copies_and_bad_files_are_named_and_the_rest_is_scored(fastpalm):
    shutil.copy("set/0/1_0.png", "set/1/1_9.png")
    Path("set/2/1_9.png").write_text("no")
    status, out, err = fastpalm("eval set --json a.json")
    assert (status, err) == (
        1,
        "fastpalm: 2/1_9.png: not an image of a supported kind, or its header is damaged\n",
    )
    assert out.index("different labels, 1 group:\n    0/1_0.png, 1/1_9.png") < out.index("EER")
    found = json.loads(Path("a.json").read_text())
    assert (found["images"], list(found["failed"])) == (21, ["2/1_9.png"])
    assert found["duplicates"] == [["0/1_0.png", "1/1_9.png"]]


def test_compare_accepts_exactly_the_pairs_that_eval_did(fastpalm, device):
    fastpalm("eval set --json a.json --far 0.025")
    palms, matcher = load_palms(find_palms("set")), CodeMatcher()
    codes = matcher.encode(palms.images.to(device))
    scores = matcher.score(codes, codes).cpu().triu(1) * (palms.labels[:, None] != palms.labels)
    verdicts = []
    for index in scores.flatten().topk(5).indices[3:].tolist():  # 4 of 160 are let through
        first, second = (f"set/{palms.samples[k].name}" for k in divmod(index, 20))
        verdicts.append(fastpalm(f"compare {second} {first} --calibration a.json --far 0.025")[1])
    threshold = json.loads(Path("a.json").read_text())["thresholds"]["2.5e-2"]
    assert compare(matcher, first, second, device=device) == threshold
    assert verdicts[0].split()[1] == "match"
    assert verdicts[1] == f"{threshold:.6f} no match at FAR 2.5e-2 (threshold {threshold:.6f})\n"
    assert float(fastpalm("compare set/0/1_0.png set/0/2_2.png")[1]) > 0.5


def test_an_embedder_plugs_in(fastpalm):
    class Pixels:
        name, size, score = "pixels", 16, staticmethod(cosine)

        def encode(self, images):
            return images.flatten(1) - 130.0

    palms = load_palms(find_palms("set"), Pixels.size)
    embeddings = Pixels().encode(palms.images)
    expected = verification(embeddings, palms.labels, [0.1], captures=palms.captures)
    assert evaluate(Pixels(), palms, [0.1]) == expected


PAIR = "compare set/0/1_0.png set/1/1_0.png"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("eval nowhere", "nowhere: No such file"),
        ("eval set/0/1_0.png", "is one image"),
        ("eval set --palms 2", "two palms or more"),
        ("eval set --far 2", "between 0 and 1"),
        ("eval set --plot a.bmp", "--plot must end in"),
        ("eval set --json a.png", "both the JSON and the picture"),
        ("eval set --json mine.json", "mine.json was not written by"),
        ("eval set --json set", "set was not written by"),
        ("eval set --plot set/0/1_0.png", "1_0.png was not written by"),
        ("compare set/0/1_0.png mine.json", "mine.json: not an image"),
        (f"{PAIR} --far 1e-3", "--far needs --calibration"),
        (f"{PAIR} --calibration mine.json", "was not written by"),
        (f"{PAIR} --calibration few.json", "too few impostor pairs (160) for FAR 1e-4"),
        (f"{PAIR} --calibration few.json --far 0.5", "no FAR 5e-1, only 1e-4"),
        (f"{PAIR} --calibration other.json", "is for 'other', not"),
    ],
)
def test_a_mistake_gives_one_line_and_loses_nothing(fastpalm, line, cause):
    few = {"matcher": CodeMatcher.name, "impostor_pairs": 160, "thresholds": {"1e-4": None}}
    for name, content in (("mine", [1]), ("few", few), ("other", {**few, "matcher": "other"})):
        Path(f"{name}.json").write_text(json.dumps(content))
    status, _, err = fastpalm(line)
    assert (status, err.count("\n")) == (1, 1)
    assert cause in err
    assert Path("mine.json").read_text() == "[1]"
