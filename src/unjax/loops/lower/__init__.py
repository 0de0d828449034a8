"""The first stage: from equations on whole arrays to loop nests over their elements."""
