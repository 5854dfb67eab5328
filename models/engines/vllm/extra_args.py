"""The names under which a request's `extra_args` tell an engine core what vLLM has no field for."""

OWN_TAG = "toolwire_own_tag"
"""Whether its grammar is an `OwnTag`."""
WRITTEN = "toolwire_written"
"""How many of its prompt's last tokens its grammar has had."""
KEY = "toolwire_key"
"""Stands for its API key. A salt would not do, since a client chooses that."""
