"""The commands, called in this process."""

import dataclasses
import json
import re
import typing

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fastpalm import __version__, ops
from fastpalm.cli import COMMANDS, extract, main, synth
from fastpalm.cli.terminal import printable
from fastpalm.ops import cpu
from fastpalm.ops.options import PRESETS
from fastpalm.synth import crease_patterns, vein_patterns
from fastpalm.synth.creases import Family
from tests.data.palms import contents, load, palm, pictures, save


@pytest.fixture
def fastpalm(tmp_path, monkeypatch, capsys):
    """Run a command line in a folder that holds src/a.png, and return (status, out, err)."""
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "src/a.png", palm(0))
    return lambda line: (main(line.split()), *capsys.readouterr())


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(fastpalm, capsys, command):
    assert command in fastpalm("--help")[1]
    with pytest.raises(SystemExit, match=r"^0$"):
        raise SystemExit(main([command, "--help"]))
    assert f"fastpalm {command}" in capsys.readouterr().out


def test_choices_spelled_out_to_spare_an_import_are_the_librarys():
    def annotation(module, name):
        return {field.name: field.type for field in dataclasses.fields(module.Args)}[name]

    assert typing.get_args(annotation(extract, "preset")) == PRESETS
    assert annotation(synth, "family") == Family | None


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("extrct", "no command 'extrct'"),
        ("extract src", "DST"),
        ("extract src out --sise 3", "--sise"),
        ("extract src out \x1b[2J", "Unrecognized"),
        ("extract src out --preset best", "'best'"),
        ("extract src out --size big", "--size"),
        ("extract src out --size 0", "size must be"),
        ("extract src out --size 100000", "size must be"),
        ("extract src out --fraction 10", "fraction must be"),
        ("extract src out --fraction nan", "fraction must be"),
        ("extract src out --device gpu", "'gpu' is not available"),
        ("extract src out --device cuda:99", "'cuda:99' is not available"),
        ("extract src out --device meta", "'meta' is not available"),
        ("extract nowhere out", "nowhere: No such file"),
        ("extract src src/a.png", "is a file"),
        ("extract src src", "must not be"),
        ("synth veins out --ids 2", "--samples"),
        ("synth veins out --ids 0 --samples 1", "ids must be"),
        ("synth veins out --ids 1 --samples -1", "samples must be"),
        ("synth veins out --ids 1 --samples 1 --family bezier", "creases only"),
        ("synth creases out --ids 1 --samples 1 --size 0", "size"),
        ("synth creases out --ids 1 --samples 1 --size 1000000", "size"),
        ("synth creases src --ids 1 --samples 1", "did not write"),
        ("demo --out src/a.png", "src/a.png"),
    ],
)
def test_a_mistake_gives_one_line_and_writes_nothing(fastpalm, tmp_path, line, cause):
    status, out, err = fastpalm(line)
    assert status != 0
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err
    assert err[:-1].isprintable()
    assert [path.name for path in tmp_path.rglob("*")] == ["src", "a.png"]


@given(st.text(st.characters()))
def test_any_text_prints_as_one_plain_line(text):
    assert printable(text).isprintable()
    assert printable(f"[red]掌 {text}").startswith("[red]掌 ")


def test_extract_names_a_bad_file_as_text_and_finishes_the_rest(fastpalm, tmp_path):
    (tmp_path / "src/[bold]\x1b[2J\n\udcff.png").write_bytes(b"")
    save(tmp_path / "src/\udcfe.png", palm(1))
    status, out, err = fastpalm("extract src out")
    assert status == 1
    assert err.startswith("fastpalm: [bold]\\x1b[2J\\n\\udcff.png: not an image")
    assert "Wrote 2 crease maps" in out
    assert pictures(tmp_path / "out") == ["a.png", "\udcfe.png"]


def test_extract_passes_its_options_on_and_refuses_others_later(fastpalm, tmp_path):
    line = "extract src out --size 32 --fraction 0.25 --preset release-loss --energy e --overlay o"
    assert fastpalm(line)[0] == 0
    assert (load(tmp_path / "out/a.png") == 255).sum() == 256
    assert load(tmp_path / "e/a.tif").dtype == np.float32
    assert load(tmp_path / "o/a.png").shape == (32, 32, 3)
    assert "1 there already" in fastpalm(line)[1]
    assert "preset 'release-loss', not 'paper'" in fastpalm("extract src out")[2]


@pytest.mark.parametrize(
    ("words", "patterns", "options"),
    [
        ("creases", crease_patterns, {}),
        ("creases --family polynomial", crease_patterns, {"family": "polynomial"}),
        ("veins", vein_patterns, {}),
    ],
)
def test_synth_writes_the_librarys_images_whatever_the_threads_and_ids(
    fastpalm, tmp_path, words, patterns, options
):
    threads = torch.get_num_threads()
    try:
        for folder, ids, samples, count in [
            ("grown", 2, 1, 1),
            ("grown", 5, 3, 1),
            ("all", 5, 3, 3),
        ]:
            torch.set_num_threads(count)
            line = f"synth {words} {folder} --ids {ids} --samples {samples} --seed 7 --device cpu"
            assert fastpalm(line)[0] == 0
    finally:
        torch.set_num_threads(threads)
    assert contents(tmp_path / "grown") == contents(tmp_path / "all")
    image = patterns([4], [2], seed=7, **options)[0, 0]
    np.testing.assert_array_equal(load(tmp_path / "all/000004/002.png"), (image * 255).round())
    assert json.loads((tmp_path / "all/manifest.json").read_text())["settings"]["seed"] == 7
    assert "seed 7, not 0" in fastpalm(f"synth {words} all --ids 1 --samples 1")[2]


def test_info_names_the_backend_of_every_op(fastpalm):
    status, out, _ = fastpalm("info")
    assert status == 0
    assert f"fastpalm {__version__}" in out
    assert f"instruction set {cpu.instruction_set()}" in out
    for name in filter(str.islower, ops.__all__):
        assert re.search(rf"{name} +cpu\n", out)


def test_demo_draws_and_times_and_spares_a_file_in_its_way(fastpalm, tmp_path):
    (tmp_path / "fastpalm-demo.png").write_text("mine")
    status, out, _ = fastpalm("demo --device cpu")
    assert status == 0
    assert re.search(r"fastpalm \(cpu\) +[\d,]+ images/s +[\d.]+x the fastest peer", out)
    assert (tmp_path / "fastpalm-demo.png").read_text() == "mine"
    first_row = load(tmp_path / "fastpalm-demo-2.png")[36:292]
    pattern = crease_patterns([0], [0])[0, 0].numpy()
    np.testing.assert_array_equal(first_row[:, 524:780, 0], (pattern * 255).round())
    found = (first_row[:, -260:-4] == (255, 40, 0)).all(-1)
    assert found[pattern < 0.25].mean() > 0.8
