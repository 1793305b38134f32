"""A `LaneProgram` on the CPU: each phase is a vectorised loop over a block of lanes.

A block's frames stay in the first-level cache. There are two, which take turns, so that the last
finite row is still there when a step fails. A lane that has stopped runs on unheeded.
"""

from collections.abc import Sequence

import numpy as np

from ..blocks import Floats
from . import lane_loop
from .expression import Expr, constant, node, ordered, substituted, variable
from .lane_loop import BLOCK, FRAME_HEAD
from .lanes import SUMMARY, LaneProgram, Tile
from .native import INSTRUCTIONS, LIBM, Module, Printer
from .step import Phase

_WIDTH = 8
"""Two of AVX2's vectors, whose long roots and divisions then overlap."""
_VECTOR = f"<{_WIDTH} x double>"
_INSTRUCTIONS = {
    op: text.replace("double", _VECTOR)
    .replace("i1", f"<{_WIDTH} x i1>")
    .replace(".f64", f".v{_WIDTH}f64")
    .replace("true", "splat (i1 true)")
    for op, text in INSTRUCTIONS.items()
}
_DECLARATIONS = [
    *(f"declare {_VECTOR} @llvm.{x}.v{_WIDTH}f64({_VECTOR})" for x in ("fabs", "sqrt")),
    *(
        f"declare {_VECTOR} @llvm.{x}.v{_WIDTH}f64({_VECTOR}, {_VECTOR})"
        for x in ("maximum", "minimum")
    ),
]


class _LanePrinter(Printer):
    """`i64 f(old, new, own, shared)`: the result has a bit for each lane whose `flag` is not 0."""

    def __init__(self, frame: Sequence[str], own: Sequence[str], shared: Sequence[str]) -> None:
        super().__init__()
        self._frame, self._own, self._shared = frame, own, shared

    def _place(self, name: str, frame: str, lane: str) -> str:
        base, rows = (frame, self._frame) if name in self._frame else ("%own", self._own)
        return self.pointer(self.pointer(base, _VECTOR, lane), "double", rows.index(name) * BLOCK)

    def _input(self, name: str, frame: str, lane: str) -> str:
        if name not in self._shared:
            return self.emit(f"load {_VECTOR}, ptr {self._place(name, frame, lane)}")
        value = self.read("%shared", "double", self._shared.index(name))
        first = self.emit(f"insertelement {_VECTOR} poison, double {value}, i32 0")
        zeros = f"<{_WIDTH} x i32> zeroinitializer"
        return self.emit(f"shufflevector {_VECTOR} {first}, {_VECTOR} poison, {zeros}")

    def compute(self, n: Expr, args: Sequence[str]) -> str:
        if n.op == "constant":
            return f"splat (double {super().compute(n, args)})"
        if n.op == "single":
            narrow = self.emit(f"fptrunc {_VECTOR} {args[0]} to <{_WIDTH} x float>")
            return self.emit(f"fpext <{_WIDTH} x float> {narrow} to {_VECTOR}")
        if n.op not in (*LIBM, "pow"):
            return self.emit(_INSTRUCTIONS[n.op].format(*args))
        # One lane at a time, by the same functions as a single run, for the same bits.
        result = "poison"
        for k in range(_WIDTH):
            one = super().compute(
                n, [self.emit(f"extractelement {_VECTOR} {x}, i32 {k}") for x in args]
            )
            result = self.emit(f"insertelement {_VECTOR} {result}, double {one}, i32 {k}")
        return result

    def function(self, name: str, phase: Phase, reads: str, flag: Expr | None = None) -> str:
        outputs = {key: n for key, n in phase.items() if key != "alarm"}
        self.lines += ["%found = alloca i64", "store i64 0, ptr %found"]
        # A flag that is a choice between 0 and 1 needs only its condition.
        calm = flag and (
            flag.args[0]
            if flag.op == "where" and flag.args[1] is constant(0)
            else node("eq", flag, 0)
        )
        with self.loop("0", str(BLOCK // _WIDTH)) as lane:
            names: dict[Expr, str] = {}
            for n in ordered([*outputs.values(), *filter(None, [calm])]):
                if n.op == "input":
                    names[n] = self._input(n.value, reads, lane)
                else:
                    names[n] = self.compute(n, [names[arg] for arg in n.args])
            for key, n in outputs.items():
                self.lines.append(
                    f"store {_VECTOR} {names[n]}, ptr {self._place(key, '%new', lane)}"
                )
            if calm:
                bits = self.emit(f"bitcast <{_WIDTH} x i1> {names[calm]} to i{_WIDTH}")
                place = self.pointer("%found", f"i{_WIDTH}", lane)
                self.lines.append(
                    f"store i{_WIDTH} {self.emit(f'xor i{_WIDTH} {bits}, -1')}, ptr {place}"
                )
        self.lines.append(f"ret i64 {self.emit('load i64, ptr %found')}")
        arguments = ", ".join(f"ptr noalias %{x}" for x in ("old", "new", "own", "shared"))
        return "\n".join([f"define i64 @{name}({arguments}) nounwind {{", *self.lines, "}"])


class LaneKernel:
    """Runs tiles of one kind, and holds no lock while it does."""

    def __init__(self, program: LaneProgram) -> None:
        self._program, phases = program, program.phases
        self._frame = list(dict.fromkeys([*FRAME_HEAD, *program.frame]))
        self._own = ["verdict", *program.by_lane, *program.gathered, *program.prepared]
        # Every entry has to reach the other frame, changed or not.
        propose = {name: variable(name) for name in program.frame} | phases["propose"]
        functions: dict[str, tuple[Phase, str, Expr | None]] = {
            "prepare": (phases["prepare"], "%new", None),
            "start": (phases["start"], "%new", phases["start"]["alarm"]),
            "judge": (phases["judge"], "%new", None),
        }
        if program.searches:
            functions |= {
                "propose": (propose, "%old", None),
                "trial": (phases["trial"], "%new", phases["trial"]["searching[0]"]),
                "close": (phases["close"], "%new", phases["close"]["alarm"]),
            }
        else:
            whole = propose | substituted(phases["close"], propose)
            functions["propose"] = (whole, "%old", whole["alarm"])
        text = (
            _LanePrinter(self._frame, self._own, program.shared).function(name, *function)
            for name, function in functions.items()
        )
        self._module = Module("\n".join([*_DECLARATIONS, *text]), functions)

    def run(self, tile: Tile) -> Floats:
        """The `SUMMARY`, with a column for each lane."""
        program = self._program
        numbers = np.array([tile.numbers[name] for name in program.by_lane], float)
        tables = [tile.tables[name] for name in program.gathered]
        # One flat array: lane i of table k reads at places[k, i] + step × strides[k].
        offsets = np.cumsum([0, *(values.size for values, _ in tables)])
        places = np.array(
            [at + t.columns for at, t in zip(offsets, tables, strict=False)], np.int64
        )
        summary = np.empty((len(SUMMARY), tile.lanes))
        lane_loop.run_lanes(
            np.array([self._module.addresses.get(name, 0) for name in lane_loop.PHASES]),
            (len(self._frame), len(self._own)),
            program.shared_table(tile),
            numbers.reshape(-1, tile.lanes),
            np.concatenate([np.empty(0), *(values.ravel() for values, _ in tables)]),
            places.reshape(-1, tile.lanes),
            np.array([x.shape[1] * (len(x) > 1) for x, _ in tables], np.int64),
            summary,
        )
        return summary
