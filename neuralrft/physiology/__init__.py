"""Virtual electrophysiology: what an electrode in any layer would show."""
