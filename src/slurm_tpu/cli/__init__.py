"""Arguments, output and exit codes. The only place that builds adapters."""
