"""Users' own tables: how they are read, and the positions in them."""
