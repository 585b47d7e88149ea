CHANGES = dict(size=16, margin=2, widths=(8, 8), groups=2, patch=2, dropout=0.1, jitter=0.01)  # noqa: C408
