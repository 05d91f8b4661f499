"""Times clide against a baseline in the same run, in the sealed lab."""
