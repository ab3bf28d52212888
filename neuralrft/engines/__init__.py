"""The three engines, and the random streams and input spikes that they share."""
