"""The forms that the outcome of a run takes: terminal, JSON, JUnit XML, GitHub Actions and HTML."""
