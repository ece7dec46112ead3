"""Causal graphs: reading, walking and drawing them."""
