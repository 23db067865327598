"""Passes the gradient of a copy, which autograd did not see being made, back to its source."""

from typing import Any

import torch


class Copied(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, source: Any, holder: list[Any]) -> Any:
        context.device = source.device
        return holder[0]  # as an argument of its own, autograd would make a view of it that forbids writes

    @staticmethod
    def backward(context: Any, gradient: Any) -> tuple[Any, None]:
        return gradient.to(context.device), None
