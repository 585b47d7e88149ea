"""Times each public function on a small and a large batch, of sizes that nothing is tuned to.

python benchmarks/functions.py [NAME ...]
"""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from fastpalm import data, metrics, nn, ops, synth
from fastpalm.bench.recipe_cases import untrained_run
from fastpalm.bench.results import duration
from fastpalm.generate import generate_set, open_stream
from fastpalm.runs import load_model, read_run
from fastpalm.runs.export import export_onnx
from fastpalm.train import train
from fastpalm.train.plans import Plan

SIZES = ((6, 91), (210, 173))  # images, and their side where a function takes any
SECONDS = 0.25


def calls(count, side, scratch):
    ids, samples = np.divmod(np.arange(count), 3)
    pairs, out = {"ids": count // 3, "samples": 3}, lambda: tempfile.mkdtemp(dir=scratch)
    x, folder = synth.crease_palms(ids, samples, size=side), out()

    def write_set(destination):
        def draw(*pair):
            return synth.crease_palms(*pair, size=side)

        data.write_image_set(destination, draw, **pairs, command="", settings={})

    write_set(folder)
    files, image = data.find_palms(folder), Path(folder, "000000/000.png")
    palms, pixels, matcher = data.load_palms(files), data.read_image(image), metrics.CodeMatcher()
    curves, veins = synth.crease_strokes(ids, samples), synth.vein_strokes(ids, samples)
    trees, view = synth.vein_trees(ids), torch.eye(3, 4).expand(count, 3, 4)
    radii, features = trees.radii.gather(1, trees.vessels), torch.randn(count, 384)
    runs = {
        recipe: untrained_run(Plan.of(recipe, [folder], "small"), Path(out(), "run"))
        for recipe in ("recognizer", "pce-creases", "pce-texture", "palm-gan", "diffusion", "vpem")
    }
    recognizer, vpem = load_model(runs["recognizer"]), load_model(runs["vpem"])
    codes, stages = matcher.encode(palms.images), [runs["pce-creases"], runs["pce-texture"]]
    pce, gan, diffusion = map(open_stream, (stages, runs["palm-gan"], runs["diffusion"]))
    block, module, creases = nn.LFEB(1).requires_grad_(False), nn.PCEM(), ops.pcem(x)
    items = synth.PatternDataset(synth.crease_patterns, count // 3, 3, size=side)
    result, extractor = metrics.evaluate(matcher, palms, [0.5]), metrics.Extractor()
    scores = Path(out(), "scores.json")
    scores.write_text(json.dumps(metrics.report(matcher, palms, result)))
    return {
        "line_energy": lambda: ops.line_energy(x),
        "line_orientation": lambda: ops.line_orientation(x),
        "crease_energy": lambda: ops.crease_energy(x),
        "binarize_top": lambda: ops.binarize_top(x),
        "pcem": lambda: ops.pcem(x),
        "PCEM": lambda: module(x),
        "lfeb": lambda: ops.lfeb(x, block.scale),
        "LFEB": lambda: block(x),
        "rasterize_bezier": lambda: ops.rasterize_bezier(
            curves.control * side, curves.widths * side, side
        ),
        "rasterize_segments": lambda: ops.rasterize_segments(
            veins.control * side, veins.widths * side, side
        ),
        "rasterize_vessels": lambda: ops.rasterize_vessels(
            trees.steps, radii, view, trees.skin, side
        ),
        "crease_strokes": lambda: synth.crease_strokes(ids, samples),
        "vein_strokes": lambda: synth.vein_strokes(ids, samples),
        "vein_trees": lambda: synth.vein_trees(ids),
        "crease_patterns": lambda: synth.crease_patterns(ids, samples, size=side),
        "vein_patterns": lambda: synth.vein_patterns(ids, samples, size=side),
        "crease_palms": lambda: synth.crease_palms(ids, samples, size=side),
        "vein_palms": lambda: synth.vein_palms(ids, samples, size=side),
        "PatternDataset, a batch": lambda: items.__getitems__(range(count)),
        "find_images": lambda: data.find_images(folder),
        "find_palms": lambda: data.find_palms(folder),
        "load_palms": lambda: data.load_palms(files),
        "read_image, one": lambda: data.read_image(image),
        "write_image, one": lambda: data.write_image(Path(scratch, "one.png"), pixels),
        "overlay_creases, one": lambda: data.overlay_creases(pixels, creases[0, 0].numpy()),
        "to_tensor": lambda: data.to_tensor([pixels] * count),
        "to_bytes": lambda: data.to_bytes(x),
        "contact_sheet": lambda: data.contact_sheet(x),
        "write_image_set": lambda: write_set(out()),
        "extract_creases": lambda: data.extract_creases(folder, out()),
        "CodeMatcher.encode": lambda: matcher.encode(palms.images),
        "CodeMatcher.score": lambda: matcher.score(codes, codes),
        "compare, one pair": lambda: metrics.compare(matcher, image, image),
        "evaluate": lambda: metrics.evaluate(matcher, palms),
        "cosine": lambda: metrics.cosine(features, features),
        "verification": lambda: metrics.verification(features, ids),
        "report": lambda: metrics.report(matcher, palms, result),
        "read_threshold": lambda: metrics.read_threshold(scores, matcher, 0.5),
        "Extractor, DINOv2": lambda: extractor(x),
        "frechet_distance": lambda: metrics.frechet_distance(features, features + 1),
        "quality, without a distance": lambda: metrics.quality(palms, palms, matcher, None),
        "train, 5 steps": lambda: train("recognizer", folder, out(), preset="small", steps=5),
        "read_run": lambda: read_run(runs["recognizer"]),
        "export_onnx": lambda: export_onnx(runs["recognizer"], Path(scratch, "model.onnx")),
        "load_model": lambda: load_model(runs["recognizer"]),
        "Recognizer.encode": lambda: recognizer.encode(x),
        "Vpem.patterns": lambda: vpem.patterns(x),
        "open_stream": lambda: open_stream(stages),
        "PCE-Palm's stream": lambda: pce(ids, samples),
        "Palm-GAN's stream": lambda: gan(np.arange(count), 0 * ids),
        "diffusion's stream": lambda: diffusion(ids, samples),
        "generate_set": lambda: generate_set(out(), stages, **pairs),
    }


def median_seconds(call):
    times, end = [], time.perf_counter() + SECONDS
    while len(times) < 2 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sized = [calls(count, side, scratch) for count, side in SIZES]
        for name in sys.argv[1:] or sized[0]:
            cells = (duration(median_seconds(each[name])) for each in sized)
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
