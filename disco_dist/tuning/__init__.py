"""Choosing a clustering: sweep the clusterers over one tree, score each candidate, and rank them."""
