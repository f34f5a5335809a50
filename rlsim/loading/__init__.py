"""From names and settings to prepared plugins."""
