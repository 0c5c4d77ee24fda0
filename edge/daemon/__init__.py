"""Settings, the frame loop and the side process of `gazed run`."""
