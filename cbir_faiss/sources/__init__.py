"""Where files are: locations, local folders and object storage."""
