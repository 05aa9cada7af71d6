"""The parts of the fault sweep, which tests/test_sweep.py puts together."""
