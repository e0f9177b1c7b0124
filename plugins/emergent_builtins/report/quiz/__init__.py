"""The quiz page, on which a person learns a run's language."""
