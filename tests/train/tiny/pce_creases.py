CHANGES = {
    "size": 32,
    "margin": 2,
    "batch": 2,
    "widths": (4, 8),
    "blocks": 2,
    "discriminator_widths": (4, 4),
    "patches": 16,
    "projection": 8,
}

OTHER = {"norm": True, "folded": False, "grain": 0, "lfeb": "release"}
