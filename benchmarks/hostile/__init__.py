"""Clients that ask for the worst that the limits allow, for the soak and the speed benchmark."""
