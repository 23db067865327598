from interop.handoffs.destination import Destination

destination: Destination
