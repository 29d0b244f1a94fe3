"""The real `review --serve`, on a loopback port."""

import requests


class Server:
    def __init__(self, cli, *options):
        self.cli, self.options, self.port = cli, options, 0

    def start(self):
        """Start it, and on the same port if it ran before."""
        self.process = self.cli.start("review", "--serve", "--port", self.port, *self.options)
        line = self.process.stdout.readline()
        assert line.startswith("Review at http://127."), self.process.communicate()
        self.printed = line.split()[-1]
        self.address, _, self.token = self.printed.partition("/?token=")
        self.port = int(self.address.rpartition(":")[2])
        return self

    def kill(self):
        self.process.kill()
        messages = self.process.communicate()[1]
        assert "Traceback" not in messages, messages

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def request(self, method, path, *, with_token=True, **options):
        with requests.Session() as session:
            session.trust_env = False
            if with_token:
                session.get(self.printed, allow_redirects=False)
            return session.request(method, self.address + path, **options)

    def decide(self, **fields):
        return self.request("POST", "/decisions", json=fields)
