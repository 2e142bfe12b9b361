"""One file a rule: from hazard to finding, with its wording."""
