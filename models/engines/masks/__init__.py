"""Hold a model to the rules that `parsers/grammar` makes, without compiling them first."""
