"""Bounding the service's memory."""

import threading

# Held by a request, for JSON or for a page, while it may have a large run's flows by head.
HEAVY = threading.BoundedSemaphore(2)
