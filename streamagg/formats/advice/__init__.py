"""What to tell a user whose records are rejected, misread, or lack a field."""
