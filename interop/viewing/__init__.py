"""The way from any object to a View."""
