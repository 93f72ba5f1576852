"""The reactor: the agent queues events, and its children render and run the reactions."""
