"""For the authors of plugins: a package to start from, and the contract as checks."""
