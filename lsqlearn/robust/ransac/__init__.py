"""Random sample consensus, and its relatives that score a trial differently."""
