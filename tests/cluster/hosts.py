"""Test hosts and MooseFS. It must run in network and mount namespaces of its own."""

import subprocess

from harness import eventually, run


class Host:
    def __init__(self, name, address, root):
        self.name = name
        self.address = address
        self.home = root / name
        self.mount = self.home / "mount"
        self.mount.mkdir(parents=True)
        run("ip", "netns", "add", name)
        run(
            "ip", "link", "add", "name", name, "type", "veth", "peer", "name", "eth0", "netns", name
        )
        run("ip", "link", "set", "dev", name, "master", "lan", "up")
        run("ip", "-n", name, "address", "add", f"{address}/24", "dev", "eth0")
        for link in ("lo", "eth0"):
            run("ip", "-n", name, "link", "set", link, "up")

    def command(self, *words):
        return ["nsenter", f"--net=/run/netns/{self.name}", *map(str, words)]

    def start(self, *words, **options):
        with (self.home / "log").open("a") as log:
            options = {"stdout": log, "stderr": log, **options}
            return subprocess.Popen(self.command(*words), **options)

    def log(self):
        return (self.home / "log").read_text()

    def set_connected(self, connected):
        """Off the bridge, its packets vanish without an error, as across a real network."""
        run(
            "ip",
            "link",
            "set",
            "dev",
            self.name,
            *(["master", "lan"] if connected else ["nomaster"]),
        )


def make_hosts(names, root):
    assert len(run("ip", "-o", "link", "show", "up").splitlines()) == 0, "use ./dev cluster-test"
    run("mount", "-t", "tmpfs", "tmpfs", "/run")
    run("ip", "link", "add", "lan", "up", "type", "bridge")
    return {name: Host(name, f"10.77.0.{index}", root) for index, name in enumerate(names, 1)}


class MooseFs:
    """Keeps two copies, on two chunk servers."""

    def __init__(self, master, chunk_hosts):
        self._master = master
        self.processes = []
        (master.home / "metadata.mfs").write_text("MFSM NEW")
        exports = master.home / "exports"
        exports.write_text("10.77.0.0/24 / rw,alldirs,admin,maproot=0:0\n")
        self._serve(master, "mfsmaster", EXPORTS_FILENAME=exports)
        self.chunk_servers = [self.start_chunk_server(host) for host in chunk_hosts]

    def start_chunk_server(self, host):
        (host.home / "chunks").mkdir(exist_ok=True)
        disks = host.home / "disks"
        disks.write_text(f"{host.home}/chunks\n")
        settings = {"MASTER_HOST": self._master.address, "MASTER_RECONNECTION_DELAY": 1}
        return self._serve(host, "mfschunkserver", HDD_CONF_FILENAME=disks, **settings)

    def mount(self, host):
        eventually(lambda: "9421" in run(*self._master.command("ss", "-ltn")), "the master")
        self.processes.append(host.start("mfsmount", host.mount, "-f", "-H", self._master.address))
        eventually(lambda: str(host.mount) in run("mount"), f"the mount of {host.name}")

    def copies(self, host, path):
        return run(*host.command("mfsfileinfo", path)).count("copy ")

    def _serve(self, host, program, **settings):
        settings |= {"WORKING_USER": "root", "WORKING_GROUP": "root", "DATA_PATH": host.home}
        config = host.home / "config"
        config.write_text("".join(f"{name} = {value}\n" for name, value in settings.items()))
        self.processes.append(host.start(program, "-f", "-c", config))
        return self.processes[-1]
