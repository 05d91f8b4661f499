"""The request inspector: evaluates the requests whose body decides the verdict.

It runs as uid 410, with no network and no real key. Every request is untrusted input.
"""
