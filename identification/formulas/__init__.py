"""An identified effect, written in terms of what is observed."""
