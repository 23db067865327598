"""Checks how an object speaks the array and stream protocols."""
