CHANGES = {"size": 32, "widths": (8, 8, 8)}
OTHER = {
    "backbone": "mobilefacenet",
    "size": 16,
    "local_contrast": False,
    "augment": "paper",
    "centres": "learned",
    "optimizer": "sgd",
}
