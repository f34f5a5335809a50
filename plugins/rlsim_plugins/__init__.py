"""The built-in plugins. They register by entry point and use only public names, as any other plugin does."""
