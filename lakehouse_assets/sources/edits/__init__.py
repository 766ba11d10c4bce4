"""What people change by hand: deletes, corrections, and taking them back."""
