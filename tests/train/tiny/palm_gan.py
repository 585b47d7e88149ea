CHANGES = {"size": 16, "widths": (4, 8), "batch": 4}
OTHER = {"contrast_weight": 0.0, "cooling": 0.0}
