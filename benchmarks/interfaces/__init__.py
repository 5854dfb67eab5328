"""Time each interface beside `vllm serve`, on small and large inputs."""
