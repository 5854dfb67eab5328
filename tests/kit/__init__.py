"""Stand-in models, a scripted vLLM platform and a server runner, for tests and benchmarks."""
