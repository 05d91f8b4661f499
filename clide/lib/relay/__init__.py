"""Ordered, durable messages between agents."""
