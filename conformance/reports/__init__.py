"""The forms that the report of a run takes: terminal, JSON, JUnit XML, GitHub Actions and HTML."""
