"""The last stage: decides where each buffer lives, and which buffers share memory."""
