"""The file of `--config`: its flags, its list of models, and the line of each mistake."""
