"""From an answer to its verdict: `cases` are drawn, `attempt` runs them, and `judge` decides."""
