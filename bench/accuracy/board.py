"""The host's side of the page that board.h describes."""
import ctypes
import mmap
from pathlib import Path

MAX_WORKERS = 32


class Worker(ctypes.Structure):
    _fields_ = [("steps", ctypes.c_uint64), ("longest_pause_ns", ctypes.c_uint64)]


class Board(ctypes.Structure):
    _fields_ = [("boots", ctypes.c_uint64), ("asked", ctypes.c_uint64), ("done", ctypes.c_uint64),
                ("is_resting", ctypes.c_uint64), ("command", ctypes.c_char * 1000), ("workers", Worker * MAX_WORKERS)]


def make_board(path: Path) -> Board:
    path.write_bytes(bytes(mmap.PAGESIZE))
    with path.open("r+b") as file:
        return Board.from_buffer(mmap.mmap(file.fileno(), 0))
