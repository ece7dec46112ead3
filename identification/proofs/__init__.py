"""Counterexamples, and verdicts that carry their proof."""
