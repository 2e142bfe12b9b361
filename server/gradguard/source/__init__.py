"""Text, positions, notebooks, settings and the search path."""
