"""The experiments that an agent can buy, and how their results are reported."""
