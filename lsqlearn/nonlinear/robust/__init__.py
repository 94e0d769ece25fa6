"""Curve fits with a robust loss. `answer.py` tells the whole story."""
