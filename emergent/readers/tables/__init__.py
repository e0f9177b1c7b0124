"""Parses delimited text files into columns, and columns into attributes."""
