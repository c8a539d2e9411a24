"""Whole studies: from a study file and recordings to saved results."""
