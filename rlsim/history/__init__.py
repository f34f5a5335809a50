"""Making a recording, reading it as runs and episodes, and going back to any moment of it."""
