"""What the secret scanner, the request inspector and the guard share."""
