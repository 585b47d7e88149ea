"""A regular package, or the `tests` that torch-fidelity installs would hide this one."""
