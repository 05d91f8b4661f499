"""Git in the box, compared with git on the host."""
