"""Pictures of recordings: plots, the episode viewer and the report."""
