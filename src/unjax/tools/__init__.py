"""Tools that work on a whole `Program`."""
