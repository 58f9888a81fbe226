"""The drivers' implementations. `autoscaler.api.power.ABILITIES` names each of them."""
