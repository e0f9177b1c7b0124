"""Recordings, annotations and phonetic charts for the report."""
