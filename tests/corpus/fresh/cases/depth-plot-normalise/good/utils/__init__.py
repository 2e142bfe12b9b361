from .display import to_picture

__all__ = ["to_picture"]
