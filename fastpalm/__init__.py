"""Fast, differentiable palmprint and palm-vein ops for PyTorch."""

import pkgutil

__version__ = "0.1.0"

# Python started in a checkout imports this folder, but the C++ core is in the installed copy.
__path__ = pkgutil.extend_path(__path__, __name__)
