CHANGES = {"size": 16, "widths": (4, 8), "batch": 4}
OTHER = {"emphasis": 0.0, "ema": 0.0}
