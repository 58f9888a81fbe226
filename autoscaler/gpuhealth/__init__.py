"""GPU health: the monitor on each GPU node, and what the operator does about its faults."""
