"""Where each released module went. A row is never removed; when its target moves again, the row follows.

A module's row gives it every name of its successor. A row of the form "module:name" adds a name that was
changed, or that went to another module.
"""

MOVED = {
    "interop.abi": "interop.memory.abi",
    "interop.adapter": "interop.viewing.adapter",
    "interop.allocation": "interop.driver.allocation",
    "interop.arguments": "interop.authoring.takes_views",
    "interop.constraints": "interop.viewing.constraints",
    "interop.copying": "interop.transfer.copy",
    "interop.copying.kernel": "interop.transfer.gather_kernel",
    "interop.copying.plan": "interop.transfer.gather_plan",
    "interop.copying.transfer": "interop.transfer.copy",
    "interop.destination": "interop.handoffs.destination",
    "interop.device": "interop.memory.device",
    "interop.dtype": "interop.memory.dtype",
    "interop.exporter": "interop.authoring.exporter",
    "interop.frameworks": "interop.handoffs.to_framework",
    "interop.handoff": "interop.handoffs.deliver",
    "interop.layout": "interop.memory.description",
    "interop.loans": "interop.transfer.loans",
    "interop.protocols.dlpack_table": "interop.protocols.dlpack_exchange_export",
    "interop.reader": "interop.viewing.read",
    "interop.routing": "interop.viewing.routes",
    "interop.scopes": "interop.handoffs.stream_scopes",
    "interop.sharing": "interop.handoffs.ipc",
    "interop.typestr": "interop.memory.typestr",
    "interop.views": "interop.viewing.views",
}
