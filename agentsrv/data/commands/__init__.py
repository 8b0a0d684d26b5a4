"""The commands of the data language."""
