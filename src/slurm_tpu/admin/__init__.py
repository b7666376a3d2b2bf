"""What the admin's commands find out and change, apart from their arguments and output."""
