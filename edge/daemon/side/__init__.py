"""The process that does everything else."""
