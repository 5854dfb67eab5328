"""Make a conversation fit the context: by clearing, compacting or dropping its past.

Clearing and dropping are functions of the history alone. So every front end agrees, nothing is
stored, and a turn changes the past just as the turn before did, which keeps the prefix cache.
"""
