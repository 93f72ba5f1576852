"""Commands and scripts."""

from localsalt.modules.cmd import functions as functions
