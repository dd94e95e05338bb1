"""An approval request in Raposa's terms."""

RAPOSA = {"action": "Deploy 2.0", "context": "It has a migration.", "risk": "high"}
