"""Readers: live jaxprs and printed text -> raw equations -> version drift -> IR."""
