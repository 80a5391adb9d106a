"""Videos, and a network camera and a robot on loopback."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle, islice

import cv2
import numpy as np
import zmq


def write_video(path, picture, frames, codec="MJPG"):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 10, picture.shape[1::-1])
    for index in range(frames):
        writer.write(np.roll(picture, 7 * index, axis=1))
    writer.release()
    return path


def http_camera(picture, frames=10_000, then_hang=False, port=0, frozen=False):
    """Serves a shaking picture as Motion JPEG at about 50 frames a second, and gives its port."""
    jpegs = [cv2.imencode(".jpg", np.roll(picture, step, axis=1))[1].tobytes() for step in range(1 if frozen else 4)]
    return mjpeg_camera(lambda: islice(cycle(jpegs), frames), 50, then_hang, port)


@contextmanager
def mjpeg_camera(jpegs, fps, then_hang=False, port=0):
    """Each client gets `jpegs()`."""
    closing = threading.Event()
    part = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n"

    class Stream(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            with suppress(ConnectionError):
                for jpeg in jpegs():
                    self.wfile.write(part % (len(jpeg), jpeg))
                    if closing.wait(1 / fps - time.monotonic() % (1 / fps)):
                        return
            closing.wait(60 * then_hang)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", port), Stream) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            closing.set()
            server.shutdown()


@contextmanager
def robot_camera(frame_at, fps=20):
    """Publishes `frame_at(number)`, and with it the `note` that it gives, which the caller may change."""
    note, closing = {}, threading.Event()
    with zmq.Context() as context, context.socket(zmq.PUB) as socket:
        socket.linger = 0
        socket.bind("tcp://127.0.0.1:*")
        endpoint = socket.getsockopt_string(zmq.LAST_ENDPOINT)

        def publish():
            number = 0
            while not closing.wait(1 / fps):
                jpeg = cv2.imencode(".jpg", frame_at(number := number + 1))[1].tobytes()
                socket.send_multipart([b"frame", json.dumps(note.copy()).encode(), jpeg])

        thread = threading.Thread(target=publish, daemon=True)
        thread.start()
        try:
            yield endpoint, note
        finally:
            closing.set()
            thread.join()
