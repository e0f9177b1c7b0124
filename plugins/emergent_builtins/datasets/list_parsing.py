"""Parses lists of numbers from formats that can store them only as text, such as CSV and GraphML."""

import re


def parse_number_list(text: str) -> list[float] | None:
    """Parse text such as "[1, 2]" or "0.5,2". Return None for other text, and for "1,5", which may be one number."""
    if not re.search(r"^[\[(]|\.\d*[,\s]", text):
        return None
    try:
        return [float(item) for item in text.strip("[]()").replace(",", " ").split()] or None
    except ValueError:
        return None
