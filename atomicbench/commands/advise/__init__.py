"""Racing whole ways to scatter values into an array. The timing is the sweep's."""
