"""What checks are written with: their declaration, their inputs, and shared experiments."""
