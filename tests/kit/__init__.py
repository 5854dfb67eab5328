"""Stand-in models, scripted engines and server runners, for tests and benchmarks."""
