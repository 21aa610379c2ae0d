"""From users' labels to numbered clusters."""
