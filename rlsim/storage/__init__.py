"""The HDF5 recording: its format, a crash-safe writer and a wary reader. Nothing here knows the engine or a plugin."""
