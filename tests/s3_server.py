"""MinIO on loopback, a client of it that shares no code with Kernlight, and a proxy that breaks on demand.

    with running_s3(folder) as s3:
        bucket = s3.new_bucket()
        serving("server", "--storage-config", bucket.config(tmp_path), ...)
        bucket.keys(), bucket.get(key)
"""

import contextlib
import hashlib
import hmac
import http.client
import http.server
import json
import os
import re
import secrets
import socket
import ssl
import subprocess
import threading
import time
import urllib.parse
import xml.etree.ElementTree as ElementTree

from harness import conda_env, wait_for

REGION = "eu-test-1"


def clean_environment(**changes):
    """Without this machine's own keys, endpoints and proxies."""
    own = {name: value for name, value in os.environ.items() if not re.match(r"(?i)aws_|minio_|.*_proxy$", name)}
    return {**own, **changes}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def texts(xml, name):
    return [element.text for element in ElementTree.fromstring(xml).iterfind(f".//{{*}}{name}")]


class S3:
    def __init__(self, port):
        self.address = f"127.0.0.1:{port}"
        self.url = f"http://{self.address}"
        self.key = {"aws_access_key_id": f"ID{secrets.token_hex(8)}", "aws_secret_access_key": secrets.token_urlsafe()}

    def _sign(self, method, path, query, headers, service):
        scope = [headers["x-amz-date"][:8], REGION, service, "aws4_request"]
        names = sorted(headers)
        lines = [method, path, query, *(f"{name}:{headers[name]}" for name in names), "", ";".join(names)]
        digest = hashlib.sha256("\n".join([*lines, headers["x-amz-content-sha256"]]).encode()).hexdigest()
        key = f"AWS4{self.key['aws_secret_access_key']}".encode()
        for text in *scope, "\n".join(["AWS4-HMAC-SHA256", headers["x-amz-date"], "/".join(scope), digest]):
            key = hmac.digest(key, text.encode(), "sha256")
        credential = "/".join([self.key["aws_access_key_id"], *scope])
        return f"AWS4-HMAC-SHA256 Credential={credential}, SignedHeaders={';'.join(names)}, Signature={key.hex()}"

    def request(self, method, path, body=b"", query=None, headers=None, service="s3"):
        """The response to a signed request that must succeed, with its body in `body`."""
        path = urllib.parse.quote(path)
        query = urllib.parse.urlencode(sorted((query or {}).items()), quote_via=urllib.parse.quote)
        headers = {
            "host": self.address, "x-amz-content-sha256": hashlib.sha256(body).hexdigest(),
            "x-amz-date": time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()), **(headers or {}),
        }
        headers["authorization"] = self._sign(method, path, query, headers, service)
        with contextlib.closing(http.client.HTTPConnection(self.address, timeout=120)) as connection:
            connection.request(method, f"{path}?{query}", body, headers)
            response = connection.getresponse()
            response.body = response.read()
        assert response.status < 300, response.body
        return response

    def sign_anew(self, exchange):
        """A fault, for a client whose clock is further off than a signature allows."""
        headers = {name.lower(): value for name, value in exchange.headers.items()}
        names = re.search("SignedHeaders=([^,]*)", headers["authorization"])[1].split(";")
        signed = {name: headers[name] for name in names}
        signed["x-amz-date"] = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        path, _, query = exchange.path.partition("?")
        signature = self._sign(exchange.command, path, query, signed, "s3")
        exchange.headers = {**headers, **signed, "authorization": signature}
        return exchange.forward()

    def new_bucket(self):
        bucket = Bucket(self, f"bucket-{secrets.token_hex(4)}")
        self.request("PUT", f"/{bucket.name}")
        return bucket

    def temporary_key(self, *actions):
        """Settings for a key with a session token, that may do only these, as in "GetObject"."""
        statement = {"Effect": "Allow", "Action": [f"s3:{each}" for each in actions], "Resource": ["arn:aws:s3:::*"]}
        policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
        form = urllib.parse.urlencode({"Action": "AssumeRole", "Version": "2011-06-15", "Policy": policy}).encode()
        headers = {"content-type": "application/x-www-form-urlencoded"}
        reply = self.request("POST", "/", form, headers=headers, service="sts").body
        values = (texts(reply, name)[0] for name in ["AccessKeyId", "SecretAccessKey", "SessionToken"])
        return dict(zip([*self.key, "aws_session_token"], values))


class Bucket:
    def __init__(self, s3, name):
        self.s3, self.name = s3, name

    def config(self, folder, **changes):
        """Writes a storage-config.yaml in the folder. None leaves a key out."""
        settings = {
            "storage_type": "s3", "bucket_name": self.name, **self.s3.key, "region_name": REGION,
            "endpoint_url": self.s3.url, "local_cache_dir": folder / "cache", **changes,
        }
        path = folder / "storage-config.yaml"
        path.write_text("".join(f"{key}: '{value}'\n" for key, value in settings.items() if value is not None))
        return path

    def request(self, method, key="", *arguments, **options):
        return self.s3.request(method, f"/{self.name}/{key}", *arguments, **options)

    def get(self, key):
        return self.request("GET", key).body

    def keys(self):
        """The first thousand."""
        return texts(self.request("GET", query={"list-type": 2}).body, "Key")

    def unfinished(self, key):
        """The ids of this key's multipart uploads."""
        return texts(self.request("GET", query={"uploads": "", "prefix": key}).body, "UploadId")


@contextlib.contextmanager
def running_s3(folder):
    """Not for `make test`, being from conda-forge. It enforces signatures and the region, and has BUCKET.localhost."""
    program = conda_env("s3", "minio-server") / "bin/minio"
    s3 = S3(free_port())
    environment = clean_environment(
        MINIO_ROOT_USER=s3.key["aws_access_key_id"], MINIO_ROOT_PASSWORD=s3.key["aws_secret_access_key"],
        MINIO_SITE_REGION=REGION, MINIO_DOMAIN="localhost", MINIO_UPDATE="off", MINIO_CALLHOME_ENABLE="off",
        MINIO_BROWSER="off", HOME=str(folder),
    )

    def is_ready():
        assert process.poll() is None, (folder / "minio.log").read_text()
        with contextlib.suppress(OSError, AssertionError):
            return s3.temporary_key("GetObject") and s3.request("GET", "/")

    command = [program, "server", "--quiet", "--address", s3.address, folder / "minio"]
    with open(folder / "minio.log", "w") as log:
        with subprocess.Popen(command, env=environment, stdout=log, stderr=log) as process:
            try:
                wait_for(is_ready, "MinIO")
                yield s3
            finally:
                process.kill()


def refusal(status, code, message=""):
    """A fault that answers in the bucket's stead."""
    return lambda exchange: (status, [], f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode())


def lose_reply(exchange):
    exchange.forward()


def _flipped(data):
    return bytes([data[0] ^ 1]) + data[1:]


def damage_request(exchange):
    exchange.body = _flipped(exchange.body)
    return exchange.forward()


def damage_reply(exchange):
    status, headers, body = exchange.forward()
    return status, headers, _flipped(body)


def cut_reply(exchange):
    exchange.sent_share = 0.5
    return exchange.forward()


class Proxy:
    """A fault takes the exchange, and gives (status, headers, body), or None to hang up."""

    def __init__(self):
        self.seen, self.faults, self.released = [], [], threading.Event()
        self.otherwise = lambda exchange: exchange.forward()

    def inject(self, pattern, *faults):
        """Each happens once, to a request whose "METHOD PATH RANGE" has the pattern."""
        self.faults += [(pattern, fault) for fault in faults]

    def hang(self, exchange):
        """A fault that lasts until `released` is set."""
        self.released.wait()

    def fault_for(self, line):
        self.seen.append(line)
        for place, (pattern, _) in enumerate(self.faults):
            if re.search(pattern, line):
                return self.faults.pop(place)[1]
        return self.otherwise


@contextlib.contextmanager
def proxying(s3, keys=None):
    """With a certificate and its key, it speaks TLS."""
    proxy = Proxy()

    class Exchange(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def forward(self):
            with contextlib.closing(http.client.HTTPConnection(s3.address, timeout=120)) as connection:
                connection.request(self.command, self.path, self.body, dict(self.headers))
                response = connection.getresponse()
                return response.status, response.getheaders(), response.read()

        def relay(self):
            self.body, self.sent_share = self.rfile.read(int(self.headers.get("content-length", 0))), 1
            reply = proxy.fault_for(f"{self.command} {self.path} {self.headers.get('range', '')}")(self)
            self.close_connection = not reply or self.sent_share < 1
            if reply:
                status, headers, body = reply
                self.send_response_only(status)
                for name, value in headers:
                    if name.lower() not in ("content-length", "transfer-encoding", "connection"):
                        self.send_header(name, value)
                self.send_header("Content-Length", len(body))
                self.end_headers()
                self.wfile.write(body[:int(len(body) * self.sent_share)])

        do_GET = do_PUT = do_POST = do_DELETE = relay

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Exchange) as server:
        if keys:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            context.load_cert_chain(*keys)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        proxy.url = f"http{'s' if keys else ''}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.released.set()
            server.shutdown()
