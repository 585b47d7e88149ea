"""Compares a diffusion run's samplers on the same identities: time, and the Fréchet distance.

python benchmarks/few_steps.py RUN SET [--palms 1-200 201-400] [--count 200]
                               [--settings ancestral:4 dpm-solver:8 ancestral:40:even]

"On pattern" is the share of the drawn creases that `pcem` finds again in the image, and in
brackets the share that it finds of the next identity's.
"""

import argparse
import time

from fastpalm.data import find_palms, load_palms
from fastpalm.generate import open_stream
from fastpalm.generate.diffusion import DiffusionSampling
from fastpalm.metrics.features import Extractor
from fastpalm.metrics.frechet import frechet_distance
from fastpalm.metrics.subsets import spread_over_palms
from fastpalm.models.images import at_size
from fastpalm.models.pce_images import crease_masks

SETTINGS = [
    *(f"dpm-solver:{steps}" for steps in (1, 2, 3, 4, 10)),
    *(f"ancestral:{steps}" for steps in (2, 4, 10, 1000)),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("set")
    parser.add_argument("--palms", nargs="+", default=["1-200"])
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--settings", nargs="+", default=SETTINGS)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()

    extractor, real, size = Extractor(device=args.device), {}, open_stream(args.run).size
    for palms in args.palms:
        found = load_palms(find_palms(args.set, palms=palms), size)
        real[palms] = extractor(found.images[spread_over_palms(found.labels, args.count)])
    print(f"{extractor.name}, {args.count} images a side")
    clock = time.process_time if args.device == "cpu" else time.perf_counter
    ids, samples = range(args.count), [0] * args.count
    for setting in args.settings:
        sampler, steps, spacing, *_ = (*setting.split(":"), None)
        sampling = DiffusionSampling(sampler=sampler, steps=int(steps), spacing=spacing)
        stream = open_stream(args.run, device=args.device, sampling=sampling)
        if args.device != "cpu":
            stream(ids, samples).cpu()  # compiles
        start = clock()
        images = stream(ids, samples).cpu()
        milliseconds = (clock() - start) / args.count * 1000

        features, ink = extractor(images), 1 - stream.patterns(ids, samples).cpu()
        masks = at_size(crease_masks(images), stream.size)
        own, other = ((masks * x).sum() / x.sum() for x in (ink, ink.roll(1, 0)))
        distances = (f"{frechet_distance(x, features):.0f} to {name}" for name, x in real.items())
        print(
            f"{setting:>18} {milliseconds:8.1f} ms an image  {', '.join(distances)}  "
            f"on pattern {own:.2f} ({other:.2f})",
            flush=True,
        )


if __name__ == "__main__":
    main()
