"""Facts about a block, each found in one place. Nothing here changes the block."""
