"""The process that does everything else."""

from edge.core.plugins import skip_pydantic_plugins

skip_pydantic_plugins()  # before its modules define their first model
