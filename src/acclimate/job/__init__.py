"""From a request to a finished run folder: settings, plan, stages and summary."""
