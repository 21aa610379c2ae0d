"""The approximate method, which wraps the search by products."""
