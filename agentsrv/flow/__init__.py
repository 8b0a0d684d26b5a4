"""Process flows: steps, the iteration loop and the journal."""
