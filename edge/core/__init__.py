"""The few types that the layers share."""
