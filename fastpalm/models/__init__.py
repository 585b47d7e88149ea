"""Networks only: no losses, loops or files."""
