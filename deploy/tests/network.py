"""Hosts, as network namespaces on one bridge. The tests and the S3 server are at HUB."""

import itertools

from processes import run

HUB = "10.244.0.1"
_numbers = itertools.count(2)


def make_bridge():
    run("ip", "link", "add", "hub", "address", "02:00:00:00:00:01", "type", "bridge")
    run("ip", "address", "add", f"{HUB}/24", "dev", "hub")
    run("ip", "link", "set", "hub", "up")


class Host:
    def __init__(self, reaches_pods=True):
        number = next(_numbers)
        self.name, self.address = f"host{number}", f"10.244.0.{number}"
        self.enter = ["ip", "netns", "exec", self.name]  # a command's prefix
        run("ip", "netns", "add", self.name)
        run("ip", "link", "add", self.name, "master", "hub", "up", "type", "veth", "peer", "eth0", "netns", self.name)
        inside = ["link set lo up", "link set eth0 up", f"address add {self.address}/32 dev eth0"]
        inside.append(f"route add {'10.244.0.0/24' if reaches_pods else HUB} dev eth0")
        run("ip", "-netns", self.name, "-batch", "-", input="\n".join(inside))

    def cut_off(self):
        """Its packets vanish, and neither end is told."""
        run("ip", "link", "set", self.name, "nomaster")

    def reconnect(self):
        run("ip", "link", "set", self.name, "master", "hub")
