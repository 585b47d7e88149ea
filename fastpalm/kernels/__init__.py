"""GPU backends, and the definitions that every backend's inner loops share."""
