"""What agents changed in files, and taking that back."""
