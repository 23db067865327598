"""What surrounds a run in a project: settings, the baseline of known findings, and the pytest decorator."""
