"""Run by PsychoPy's own Python: prints what its Pupil Core plugin makes of a daemon's stream."""

import json
import socket
import sys
import time

from psychopy.iohub.client import ioHubConnection

with socket.socket(type=socket.SOCK_DGRAM) as probe:
    probe.bind(("127.0.0.1", 0))
    hub_port = probe.getsockname()[1]
settings = {
    "pupil_remote": {"port": int(sys.argv[1]), "timeout_ms": 30_000},
    "surface_name": "screen",
}
devices = {
    "Display": {"reporting_unit_type": "pix"},
    "Experiment": {},
    "eyetracker.pupil_core.EyeTracker": {"name": "tracker", "runtime_settings": settings},
}
# launchHubServer does this too, but gives a busy machine too little time.
hub = ioHubConnection(
    {"monitor_devices": devices, "udp_port": hub_port, "start_process_timeout": 120}
)
tracker, samples, deadline_s = hub.devices.tracker, [], time.monotonic() + 60
tracker.setRecordingState(True)
while len(samples) < 100 and time.monotonic() < deadline_s:
    time.sleep(0.1)
    samples += [it._asdict() for it in tracker.getEvents() if hasattr(it, "left_gaze_x")]
tracker.setRecordingState(False)
print("SAMPLES", json.dumps(samples), flush=True)
hub.quit()
