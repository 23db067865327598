"""For library authors: exporting an array, and accepting any."""
