"""The sealed lab and its probes, which `clide verify` and the tests share."""
