"""Random faults into a busy lab, and then a count of what was lost or went unreported."""
