"""How many questions a server answers with valid calls or typed answers, and with right ones."""
