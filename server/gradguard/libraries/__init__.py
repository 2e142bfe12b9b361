"""What calls into torch and other libraries do."""
