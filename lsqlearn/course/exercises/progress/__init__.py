"""What saved sheets and their records say, read without running any of their code."""
