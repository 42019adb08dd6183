"""The paper's task-level baselines, each a search for one prompt that serves a whole task."""
