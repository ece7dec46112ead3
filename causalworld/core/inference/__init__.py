"""From rows of released columns back to the hidden sites, and on to what would have happened to those rows."""
