"""Runs the rules on a subject: finds it, picks the cases, orders the checks and collects the verdicts."""
