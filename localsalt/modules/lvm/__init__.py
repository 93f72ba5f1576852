"""LVM, through the program `lvm`. Nothing here destroys data without `force`."""

from localsalt.modules.lvm import displays, groups, logical, physical

__all__ = ["displays", "groups", "logical", "physical"]
