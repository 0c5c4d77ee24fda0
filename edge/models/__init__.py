"""The shipped networks, and the manifest that describes a folder of them."""
