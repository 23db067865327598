"""The rules of DLPack."""
