"""Helpers for generated PyTorch code. Each makes its tensors where its arguments lie."""
