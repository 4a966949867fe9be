"""Whether two pictures are the same, and where one lies in the other. Arrays and PIL images only."""
