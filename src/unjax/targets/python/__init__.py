"""What the JAX and NumPy targets share: scheduling, naming, signatures, constants and loading."""
