"""ArviZ, imported so that several processes can start together."""

try:
    import arviz as arviz
except FileNotFoundError:
    # Once a day, ArviZ 0.23 renames a file in the user's cache as it loads. Another process did so first.
    import arviz as arviz
