"""The method itself, on NumPy arrays."""
