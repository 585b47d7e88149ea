"""examples/fit_bezier.py, run as a user would."""

import runpy
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "fit_bezier.py"


@pytest.fixture
def example(monkeypatch, tmp_path):
    def run(*words):
        monkeypatch.setattr(sys, "argv", ["fit_bezier.py", *words])
        runpy.run_path(str(EXAMPLE), run_name="__main__")
        crease_map, fit, _ = np.hsplit(cv2.imread("fit_bezier.png", cv2.IMREAD_GRAYSCALE) / 255, 3)
        return crease_map, ((fit - crease_map) ** 2).sum() / (crease_map**2).sum()

    monkeypatch.chdir(tmp_path)
    return run


def test_it_converges_on_a_synthetic_map(example):
    assert example("--curves", "20")[1] < 0.05


def test_it_converges_on_a_file_and_only_by_descending(example):
    drawing = np.zeros((70, 110), np.uint8)
    cv2.ellipse(drawing, (55, 60), (40, 45), 0, 210, 330, 255, 3, cv2.LINE_AA)
    cv2.line(drawing, (10, 62), (90, 48), 255, 2, cv2.LINE_AA)
    cv2.imwrite("map.png", drawing)
    shown, error = example("map.png", "--curves", "3")
    assert np.array_equal(shown, drawing / 255)
    assert error < 0.03
    assert example("map.png", "--curves", "3", "--steps", "1")[1] > 0.2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["none.png"], "none.png"),
        (["flat.png"], "no creases"),
        (["flat.png", "--out", "flat.png"], "would overwrite"),
        (["--out", "fit"], "such as .png"),
        (["--steps", "0"], "at least 1"),
    ],
)
def test_bad_input_gets_one_error(example, capsys, words, message):
    cv2.imwrite("flat.png", np.zeros((8, 8), np.uint8))
    with pytest.raises(SystemExit):
        example(*words)
    assert message in capsys.readouterr().err
