"""The checks of `clide doctor`. None modifies the machine."""
