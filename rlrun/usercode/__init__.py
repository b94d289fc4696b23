"""Users' own code: telling it from rlrun's, importing and seeding it, and finding its lines."""
