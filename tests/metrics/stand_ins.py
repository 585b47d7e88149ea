"""Stand-in palms with an identity: a fixed texture, seen through noise from a shifted window."""

import cv2
import numpy as np


def shot(identity, sample=0, shift=None):
    random = np.random.default_rng([identity, sample, 1])
    skin = cv2.GaussianBlur(np.random.default_rng(identity).normal(size=(192, 192)), (0, 0), 1.5)
    top, left = 32 + np.array(random.integers(-5, 6, 2) if shift is None else shift)
    seen = 130 + 80 * skin[top : top + 128, left : left + 128] + random.normal(0, 4, (128, 128))
    return seen.clip(0, 255).astype(np.uint8)
