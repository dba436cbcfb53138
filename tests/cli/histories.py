"""Builds a history by hand, from the documented tables alone."""
import datetime
import sqlite3

from driver import ROOT

SECOND, MILLISECOND = 10**9, 10**6
STATES = ["guest", "kvm", "vmm", "runqueue", "sleeping", "blocked", "halted", "unknown"]


def at(moment):
    return int(datetime.datetime.fromisoformat(moment).timestamp()) * SECOND


def leb128(number):
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + leb128(number // 128)


def histogram(times):
    """As data/history/history.sql has it."""
    blob, next_bucket = b"", 0
    buckets = [time if time < 32 else 16 * (time.bit_length() - 5) + (time >> time.bit_length() - 5) for time in times]
    for bucket in sorted(set(buckets)):
        blob += b"\0" + leb128(bucket - next_bucket - 1) if bucket > next_bucket else b""
        blob += leb128(buckets.count(bucket))
        next_bucket = bucket + 1
    return blob


class History:
    """Each addition goes to the latest interval. Times within it are in seconds."""

    def __init__(self, path, zone_s=0):
        self.path, self.zone_s, self.id, self.start, self.length = path, zone_s, 0, 0, 0
        self.database = sqlite3.connect(path, isolation_level=None)
        self.database.executescript("PRAGMA synchronous = OFF; PRAGMA application_id = 0x6b766d73;"
                                    "PRAGMA user_version = 2;" + (ROOT / "data/history/history.sql").read_text())
        self.add("host", "kvm7", "x86_64", "6.12")

    def add(self, table, *row):
        self.database.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)
        return self

    def moment(self, seconds):
        return self.start + round(seconds * SECOND)

    def interval(self, moment=None, seconds=60, vms=("web",), lost_events=0, is_merged=False):
        self.id = self.id % 2**40 + 1 + is_merged * 2**40
        self.start, self.length = at(moment) if moment else self.start + self.length, seconds * SECOND
        self.add("intervals", self.id, self.start, self.start + self.length, self.length, self.length, self.zone_s,
                 lost_events, min(lost_events, 1))
        for vm in vms:
            self.add("vms", self.id, vm, 100 + sum(vm.encode()), "", 1, self.length, 0, 0, 0, 0, 1, 1, 1,
                     *(self.length * (state == "guest") for state in STATES), "", "", "")
        return self

    def exits(self, reason, times, vm="web", is_halt=False):
        idle = sum(times) * is_halt
        return self.add("exits", self.id, vm, reason, is_halt, len(times), len(times), min(times), max(times), idle,
                        float(sum(time * time for time in times)), sum(times) - idle, 0, idle, 0, histogram(times))

    def episode(self, start, seconds, problem="cpu_contention", culprit="backup", vm="web", standing="slow", share=0.5):
        lost = round(seconds * SECOND * share) if problem else 0
        self.database.execute("UPDATE vms SET lost_ns = lost_ns + ? WHERE interval = ? AND vm = ?", (lost, self.id, vm))
        if problem:
            self.add("losses", self.id, vm, problem, culprit, lost, lost, lost)
        return self.add("episodes", self.id, vm, 0, self.moment(start), self.moment(start + seconds), standing, problem,
                        culprit, lost, "" if problem else "It said so.", "", 1)

    def stall(self, start, milliseconds, culprit="cron", vm="web"):
        self.database.execute("UPDATE vms SET stalls = stalls + 1 WHERE interval = ? AND vm = ?", (self.id, vm))
        return self.add("stalls", self.id, vm, 0, self.moment(start), milliseconds * MILLISECOND, "cpu_contention",
                        culprit)

    def recording(self, start, *causes, standing="slow", vm="web", file="trouble.dat"):
        """Each cause is a problem and a culprit, the largest first."""
        for rank, (problem, culprit) in enumerate([causes[0] if causes else ("", ""), *causes]):
            self.add("recordings", self.id, vm, file, rank, self.moment(start), self.moment(start + 3), standing,
                     problem,
                     culprit, 2 * SECOND * bool(causes), "What it found.", f"see to {culprit}.")
        return self
