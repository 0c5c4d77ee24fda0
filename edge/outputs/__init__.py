"""Other tools' protocols, served from the side process."""
