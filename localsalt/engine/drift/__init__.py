"""What drift repair needs of the engine: a record of the last run, and rerunning a part of it."""
