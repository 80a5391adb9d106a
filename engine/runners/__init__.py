"""Back ends that run a network, behind one interface."""
