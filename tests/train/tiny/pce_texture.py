CHANGES = {
    "size": 32,
    "margin": 2,
    "batch": 2,
    "widths": (4, 4, 8),
    "encoder_widths": (4, 4),
    "encoder_shrink": 2,
    "discriminator_widths": (4, 4),
    "coarse_widths": (4, 4),
    "random_z": True,
    "augment": 0.3,
    "adaptive": True,
}

OTHER = {
    "norm": True,
    "widths": (4,) * 6,
    "size": 64,
    "grain": False,
    "bilinear": True,
    "cycle": "soft",
}
