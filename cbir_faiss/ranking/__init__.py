"""From examples' descriptors to an order: fusion, feedback, thresholds and expansion. Arrays only."""
