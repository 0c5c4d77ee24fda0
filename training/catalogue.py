"""The methods that `gazed train` offers, named here so that its help needs no torch."""

SHIPPED_METHOD = "whole-eye"
METHODS = {
    "whole-eye": "training.whole_eye.method.WholeEyeMethod",
    "default": "training.default.method.DefaultMethod",
    "chinsatit-a": "training.chinsatit.method.ChinsatitMethod",
    "chinsatit-b": "training.chinsatit.method.ChinsatitMethod",
    "chinsatit-single": "training.chinsatit.method.ChinsatitMethod",
    "face": "training.face.small.SmallMethod",
    "larumbe": "training.face.larumbe.LarumbeMethod",
}
