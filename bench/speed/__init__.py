"""Makes large traces from small real ones, for the benchmark. docs/performance.md has the method.

It shares no code with kvmscope, so that the two cannot share a mistake. Only little-endian, 64-bit traces will do.
"""
