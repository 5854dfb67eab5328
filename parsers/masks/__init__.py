"""Hold a model to the rules that `parsers/grammar` makes, without compiling them first.

All of it runs on the engine's step loop, which shapes the code in three ways. Whatever may take
long is `Work`, which can be put aside. Nothing recurses. And nodes and states are numbers in flat
arrays, so that the garbage collector has nothing to walk.
"""
