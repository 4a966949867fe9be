"""All SQL, and every file of an ImageIndex."""
