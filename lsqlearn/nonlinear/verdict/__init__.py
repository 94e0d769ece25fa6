"""Whether the point where a run ended is an answer. Begin with `judge`."""
