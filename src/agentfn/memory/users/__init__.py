"""What a store holds of one user, for their turns and for the program."""
