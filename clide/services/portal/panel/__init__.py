"""The API of the control panel beside the terminal."""
