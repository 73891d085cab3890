"""A running `kernlight server` or `kernlight view`, and requests to it."""

import collections
import contextlib
import hashlib
import http.client
import json
import re
import signal
import ssl
import subprocess
import tempfile
import urllib.parse
from pathlib import Path

from harness import BUILD, KERNLIGHT, kernlight, wait_for

Route = collections.namedtuple("Route", "method path access is_rpc service")


def _tables():
    return json.loads(subprocess.check_output([BUILD / "tests/list_routes/list_routes"]))


def routes():
    """Every route of every service. `access` is open, participant, read, write or admin. A path that ends in a slash
    stands for all below it."""
    return [Route(**each) for each in _tables()["routes"]]


def page_files():
    return _tables()["page"]


def create_token(data_dir, scope, project="default", *flags):
    """The token's description, with the token itself in "token"."""
    flags = "--data-dir", data_dir, "--scope", scope, "--project", project, "--json", *flags
    return json.loads(kernlight("token", "create", *flags).stdout)


def stored_stacks(server, *flags):
    return kernlight("query", "--server", server.address, "--from", 0, "--format", "folded", *flags).stdout


def participant_token(token):
    return "klp_" + hashlib.sha256(f"klp_{token}".encode()).hexdigest()


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def make_certificate(folder, name="server"):
    """A self-signed certificate for loopback, which is its own CA, and its key."""
    cert, key = folder / f"{name}.crt", folder / f"{name}.key"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2".split()
    names = "-subj", f"/CN={name}", "-addext", f"subjectAltName=IP:127.0.0.1,DNS:localhost,DNS:{name}"
    subprocess.run([*command, *names, "-out", cert, "-keyout", key], check=True, capture_output=True)
    return cert, key


class Server:
    def __init__(self, process, log_path):
        self.process = process
        self.log_path = log_path
        self.url = wait_for(self._announced_url, "the server's address")
        self.address = self.url.partition("://")[2]
        # A test may set these: the token for every request, and the CA of a server that speaks TLS.
        self.token = self.ca_file = None

    def _announced_url(self):
        assert self.process.poll() is None, self.log()
        found = re.search(r"serving on (\S+)\n", self.log())
        return found and found[1]

    def log(self):
        return self.log_path.read_text()

    def connect(self):
        if self.url.startswith("http:"):
            return http.client.HTTPConnection(self.address, timeout=120)
        context = ssl.create_default_context(cafile=self.ca_file)
        return http.client.HTTPSConnection(self.address, timeout=120, context=context)

    def request(self, method, path, body=None, headers=None):
        """The response, with its body in `body`."""
        with contextlib.closing(self.connect()) as connection:
            connection.request(method, path, body, {**(bearer(self.token) if self.token else {}), **(headers or {})})
            response = connection.getresponse()
            response.body = response.read()
            return response

    def get(self, route, status=200, **parameters):
        """The JSON of an API route. `start` stands for `from`, which Python keeps for itself."""
        query = urllib.parse.urlencode({"from" if key == "start" else key: value for key, value in parameters.items()})
        response = self.request("GET", f"/api/v1/{route}?{query}")
        assert response.status == status, response.body
        return json.loads(response.body)

    def metrics(self):
        """Values by name and labels, as /metrics spells them."""
        response = self.request("GET", "/metrics")
        assert response.status == 200, response.body
        lines = (line.rpartition(" ") for line in response.body.decode().splitlines() if not line.startswith("#"))
        return {series: float(value) for series, _, value in lines}

    def post(self, batch, status=200):
        response = self.request("POST", "/api/v1/batches", batch)
        assert response.status == status, response.body
        return json.loads(response.body)


@contextlib.contextmanager
def serving(*arguments, listen="127.0.0.1:0", prefix=(), **options):
    """Runs a subcommand that serves. Unless the test killed it, it must then stop cleanly on SIGTERM."""
    with tempfile.NamedTemporaryFile() as log:
        command = [*prefix, KERNLIGHT, *map(str, arguments), *(["--listen", listen] if listen else [])]
        with subprocess.Popen(command, stderr=log, **options) as process:
            try:
                server = Server(process, Path(log.name))
                yield server
                process.terminate()
                assert process.wait(timeout=60) in (0, -signal.SIGKILL), server.log()
            finally:
                process.kill()
