"""The trial's scenes. Each is a function in its area's file, which gets a fresh host and returns the truth."""
import inspect
from collections.abc import Callable
from typing import NamedTuple

from ..host import Host
from ..truth import Truth
from . import controls, cpu, disk, memory, mixes, moments, states, vmm


class Scene(NamedTuple):
    area: str
    play: Callable[[Host], Truth]


# A function whose name starts with an underscore is a helper.
SCENES = {name.replace("_", "-"): Scene(area.__name__.rpartition(".")[2], function)
          for area in (cpu, disk, memory, vmm, moments, mixes, states, controls)
          for name, function in vars(area).items()
          if inspect.isfunction(function) and function.__module__ == area.__name__ and not name.startswith("_")}
