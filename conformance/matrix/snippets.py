"""Writes the source of one hand-off."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from conformance.matrix.arrays import ARRAYS, Awkward
from conformance.matrix.recipes import HELPERS, IMPORTS, Framework, Source


@dataclass(frozen=True)
class HandOff:
    source: Source
    destination: Framework
    route: str
    array: Awkward

    @property
    def preamble(self) -> str:
        """The imports and helpers that the rest uses."""
        names = _names("\n".join([self.set_up, self.hand_over, self.show]))
        helpers = [code for name, code in HELPERS.items() if name in names]
        names = names.union(*map(_names, helpers))
        return "\n\n".join(["\n".join(line for name, line in IMPORTS.items() if name in names), *helpers])

    @property
    def set_up(self) -> str:
        """Makes `x`."""
        framework, upload = self.source.framework, self.source.upload("values")
        maker = self.array.makers[framework.name]
        lines = [f"values = {self.array.values}"]
        lines += [f"x = {upload}"] if maker == "a" else [f"a = {upload}", f"x = {maker}"]
        if self.array.races:
            lines.append(f"producer = {framework.new_stream}")
            if not framework.use_stream:
                lines.append("x = x.bind(producer)")
        return "\n".join(lines)

    @property
    def hand_over(self) -> str:
        """Makes `y`. In a race it also reads `y` into `seen`, while the write is still held back."""
        call = self.destination.routes[self.route]
        if not self.array.races:
            return f"y = {call}"
        producer, consumer = self.source.framework, self.destination
        streams = [producer.use_stream.format("producer"), consumer.use_stream.format(consumer.new_stream)]
        lines = [
            f"{consumer.read.format(call)}  # Loading code would synchronize.",
            f"with pending_write({producer.pointer.format('x')}, values + 1, producer):",
            f"    y = {call}",
            f"    seen = {consumer.read.format('y')}",
        ]
        if any(streams):
            lines = [f"with {', '.join(filter(None, streams))}:", *(f"    {line}" for line in lines)]
        return "\n".join(lines)

    @property
    def read(self) -> str:
        return "seen" if self.array.races else self.destination.read.format("y")

    @property
    def shares(self) -> str:
        return f"{self.destination.pointer.format('y')} == {self.source.framework.pointer.format('x')}"

    @property
    def show(self) -> str:
        return f"print({self.read})\nprint('shared:', {self.shares})"

    @property
    def snippet(self) -> str:
        return f"{self.preamble}\n\n{self.set_up}\n{self.hand_over}\n{self.show}\n"


def hand_offs(
    source: Source, destination: Framework, arrays: Sequence[Awkward] = ARRAYS
) -> Iterator[HandOff]:
    for route in destination.routes:
        for array in arrays:
            if source.framework.name in array.makers and (source.device == "GPU" or not array.races):
                yield HandOff(source, destination, route, array)


def _names(code: str) -> set[str]:
    return {node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)}
