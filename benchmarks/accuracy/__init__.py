"""How many of BFCL's questions a server answers with valid calls, and with the right ones."""
