"""Time every public feature on tables of awkward shapes, at two sizes."""
