"""Fix published wheels in place, provably and reversibly."""

__version__ = "0.2.0"
