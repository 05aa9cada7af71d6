"""Fix published wheels in place, provably and reversibly."""

__version__ = "0.3.0"
