CHANGES = {
    "size": 32,
    "margin": 2,
    "batch": 2,
    "widths": (4, 8),
    "blocks": 1,
    "discriminator_widths": (4, 4),
    "identity_weight": 2.5,
    "pool": 3,
    "renderer_steps": 1,
}

OTHER = {"norm": True, "folded": False, "emphasis": 0.0, "tanh": True}
