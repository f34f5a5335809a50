"""What is learned from a step, and when."""
