"""The methods that `gazed train` offers, named here so that its help needs no torch."""

METHODS = {
    "default": "training.default.method.DefaultMethod",
}
