"""The trial, which measures how often `kvmscope why` is right. docs/accuracy.md has the method."""
