"""What travels in a bundle and runs on the headset: the installer, units and udev rules."""
