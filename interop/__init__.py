"""Hand arrays and streams between libraries."""

__version__ = "0.1.0"
