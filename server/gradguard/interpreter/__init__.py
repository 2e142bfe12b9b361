"""Python over abstract values. It knows nothing of torch."""
