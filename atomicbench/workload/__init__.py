"""What is done to which slots: elements, operations, patterns and byte counts."""
