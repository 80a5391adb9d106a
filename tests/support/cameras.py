"""Videos, and a network camera on loopback."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np


def write_video(path, picture, frames, codec="MJPG"):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 10, picture.shape[1::-1])
    for index in range(frames):
        writer.write(np.roll(picture, 7 * index, axis=1))
    writer.release()
    return path


@contextmanager
def http_camera(picture, frames=10_000, then_hang=False):
    """Serves Motion JPEG at about 50 frames a second, and gives its port."""
    closing = threading.Event()
    jpeg = cv2.imencode(".jpg", picture)[1].tobytes()
    part = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n" % (len(jpeg), jpeg)

    class Stream(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            with suppress(ConnectionError):
                for _ in range(frames):
                    self.wfile.write(part)
                    if closing.wait(0.02):
                        return
            closing.wait(60 * then_hang)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Stream) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            closing.set()
            server.shutdown()
