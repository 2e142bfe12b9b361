"""A finished run as plain data: hazards weighed, gaps, and places in the user's names."""
