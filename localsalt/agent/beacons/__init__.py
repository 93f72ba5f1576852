"""Runs the beacons: the built-in ones in the agent, and users' own in one child."""
