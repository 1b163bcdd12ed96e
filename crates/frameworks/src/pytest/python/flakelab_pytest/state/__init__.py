"""Shared state: what it holds, what changed it, and how to put it back."""
