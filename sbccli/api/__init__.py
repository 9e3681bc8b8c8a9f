"""What `sbccli` offers to Python, and the command line calls: the steps of each command, and its result."""
