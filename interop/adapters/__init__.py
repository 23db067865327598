"""All that each framework needs, one module apiece. A module is loaded when its framework first appears."""
