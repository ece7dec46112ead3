"""From a graph and a question to a verdict."""
