CHANGES = {"size": 16, "widths": (8, 8), "groups": 2, "patch": 2}
OTHER = {
    "margin": 2,
    "jitter": 0.01,
    "stretch": True,
    "middle": True,
    "patch": 1,
    "dropout": 0.2,
    "prediction": "noise",
    "learned_variance": True,
    "whiten": False,
}
