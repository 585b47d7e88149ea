import json
from pathlib import Path

import pytest

from fastpalm.cli import main
from fastpalm.data import find_palms, load_palms
from fastpalm.runs import load_model
from fastpalm.runs.seen import record_seen
from tests.data.palms import save
from tests.generate import runs
from tests.metrics import dinov2
from tests.metrics.stand_ins import shot

random_dinov2, run_of = dinov2.random_dinov2, runs.run_of


@pytest.fixture
def fastpalm(tmp_path, monkeypatch, capsys, device):
    """Run a command line beside six real palms and three others, of which the last is real."""
    monkeypatch.chdir(tmp_path)
    for sample in range(2):
        for palm in range(6):
            save(tmp_path / f"real/{palm}/{sample + 1}_1.png", shot(palm, sample))
        for name, palm in enumerate([20, 21, 4]):
            save(tmp_path / f"fake/{name}/{sample}.png", shot(palm, sample + 2))
            save(tmp_path / f"flat/{name}{sample}.png", shot(palm, sample + 2))
    return lambda line: (main([*line.split(), "--device", device]), *capsys.readouterr())


def test_it_prints_and_writes_all_three_parts(fastpalm, random_dinov2):
    line = f"quality real fake --weights {random_dinov2[0]} --palms 2- --json out/q.json"
    status, out, err = fastpalm(line)
    assert (status, err) == (0, "")
    found = json.loads(Path("out/q.json").read_text())
    distance = f"{found['realism']['distance']:.1f}"
    assert f"distance {distance} by DINOv2 ViT-S/14 at 224, of 10 real and 6 generated" in out
    assert (found["real"]["palms"], found["generated"]["palms"]) == (5, 3)
    assert found["generated"]["genuine"][0] > 2 * found["generated"]["impostor"][0]
    nearest = found["nearness"]["nearest"][0]
    assert (found["nearness"]["flagged"][0], nearest["real_palm"]) == ("2", "4")
    assert f"{nearest['image']} and {nearest['real_image']}  FLAGGED" in out
    assert fastpalm("quality real fake --extractor none --fake.palms 1-2 --json out/q.json")[0] == 0
    found = json.loads(Path("out/q.json").read_text())
    assert (found["realism"], len(found["nearness"]["nearest"])) == (None, 2)


def test_flat_folders_and_a_bad_file(fastpalm):
    Path("flat/bad.png").write_text("no")
    status, out, err = fastpalm("quality real flat --extractor none")
    assert (status, err.count("\n"), "bad.png" in err) == (1, 1, True)
    assert "of 6 generated palms" in out
    assert "only close copies" in fastpalm("quality flat fake --extractor none")[1]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--count 1", "at least 2"),
        ("--weights nothing", "is not a file"),
        ("--extractor none --weights nothing", "is for an extractor"),
        ("--json real/0/1_1.png", "not written by `fastpalm quality`"),
        ("--extractor none --palms 1", "two different palms"),
    ],
)
def test_a_mistake_gets_one_line(fastpalm, options, cause):
    status, _, err = fastpalm(f"quality real fake {options}")
    assert (status, err.count("\n"), cause in err) == (1, 1, True)


def test_a_recognizer_compares_in_place_of_the_code_matcher(fastpalm, run_of):
    model = load_model(run := run_of("recognizer"))
    record_seen(run, [load_palms(find_palms("real", palms="1-2"))], [])
    status, out, err = fastpalm(f"quality real fake --extractor none --model {run}")
    assert (status, f"by {model.name}" in out) == (0, True)
    assert "was trained on 2 real palms" in err
