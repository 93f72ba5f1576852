"""Skips with a reason. In CI each of them is a failure."""

import os
import shutil

import pytest


def need_root():
    if os.geteuid() != 0:
        pytest.skip("needs root")


def need_program(name):
    """The path of a program that the test cannot do without."""
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    if path is None:
        pytest.skip(f"needs the program {name}")
    return path
