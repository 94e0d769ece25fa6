"""What every solver stands on: kernels, input checks, losses and the Fit."""
