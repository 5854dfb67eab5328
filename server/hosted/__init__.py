"""What a request asks of the server beyond one generation, and the notices of what was done.

Dialects read a body into these values and write the notices. `turns` does the work.
"""
