"""What is done to which slots, and what the slots must hold afterwards."""
