"""Recording the arithmetic that NumPy code does for one condition, to run it again compiled."""
