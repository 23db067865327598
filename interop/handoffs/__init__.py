"""The way from a View to a framework, a stream or another process."""
