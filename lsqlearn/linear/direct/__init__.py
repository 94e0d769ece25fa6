"""Solving in one go: the normal equations, QR and the SVD. factorise.py chooses among them."""
