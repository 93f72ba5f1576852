"""Events, and the ZeroMQ endpoint on which the agent carries them."""
