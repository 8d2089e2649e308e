"""Prints what each built-in backend's float32 min makes of NaN, -0.0 and -inf."""

import json
import sys
from math import inf, nan

if "double" in " ".join(sys.path):
    import bindings

    bindings.install()

from atomicbench.checks.ledger import apply_once
from atomicbench.devices.select import open_device
from atomicbench.options.backends import BUILT_IN, Build, find_backends
from atomicbench.toolchains import builds
from atomicbench.toolchains.interface import TIMED, Request
from atomicbench.workload.elements import ELEMENTS
from atomicbench.workload.operations import OPERATIONS
from atomicbench.workload.patterns import Cyclic
from atomicbench.workload.work import Shape, Work

PAIRS = [(1, nan), (nan, 1), (0.0, -0.0), (-1.5, -inf), (-inf, -1.5)]

device = open_device(sys.argv[1])
shape = Shape(ELEMENTS["float32"], OPERATIONS["min"])
work, found = Work(shape.element, shape.op, Cyclic(1), block_size=32), {}
for backend in find_backends(list(BUILT_IN[device.kind]), device.kind, Build(), {}):
    kernel = device.load(builds.program(Request(backend, shape, device.arch)).kernels[TIMED])
    found[backend.label] = [str(apply_once(device, kernel, work, *pair)) for pair in PAIRS]
print(json.dumps(found))
