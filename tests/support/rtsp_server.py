"""An RTSP camera on loopback that films moving noise, or plays an H.264 file.

Run by Debian's own Python, which has GStreamer's bindings.
"""

import sys

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstRtspServer", "1.0")
from gi.repository import GLib, Gst, GstRtspServer  # noqa: E402

Gst.init(None)
factory = GstRtspServer.RTSPMediaFactory()
NOISE = (
    "videotestsrc is-live=true pattern=snow ! video/x-raw,format=I420,width=320,height=240,framerate=10/1 "
    "! jpegenc quality=40 ! rtpjpegpay"
)
film = f'filesrc location="{sys.argv[2]}" ! qtdemux ! rtph264pay' if sys.argv[2:] else NOISE
factory.set_launch(f"( {film} name=pay0 )")
server = GstRtspServer.RTSPServer(address="127.0.0.1", service=sys.argv[1])
server.get_mount_points().add_factory("/row", factory)
server.attach(None)
print("serving", flush=True)
GLib.MainLoop().run()
