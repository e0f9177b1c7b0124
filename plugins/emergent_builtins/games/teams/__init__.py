"""Games in which all agents see, hear, speak and act at every step."""
