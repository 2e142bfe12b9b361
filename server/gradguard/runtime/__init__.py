"""Names the write at run time. The only room that imports torch."""
