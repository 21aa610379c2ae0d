"""What only the approximate method needs: its audit, and exact searches from a few points."""
