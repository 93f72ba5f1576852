"""Getting started: a new repository, its pinned formulas, and enrolling a host."""
