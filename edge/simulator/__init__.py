"""A renderer of infrared eyes, and a virtual headset built on it."""
