"""Prevents accidents: the rules of the hook that every agent calls before it uses a tool."""
