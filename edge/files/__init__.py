"""Reading and writing the files that several stages share."""
