"""The rules that compare one protocol of an object with another."""
