from interop.destination import Destination

destination: Destination
