"""One module for each protocol, to and from `interop.layout.Description`. None knows a framework."""
