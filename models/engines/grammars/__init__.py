"""Run grammars in an engine: ours on the matcher, and clients' on xgrammar."""
