"""The compatibility matrix: awkward arrays, handed between every pair of installed frameworks.

Every hand-off is a few lines of generated source. The worker runs those very lines, and the page shows them.
"""
