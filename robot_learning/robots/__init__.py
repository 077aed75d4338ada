"""Robot kinds, their symbolic dynamics, and the compiled model."""
