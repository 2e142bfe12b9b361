"""Rewrites, each proved by analysing again."""
