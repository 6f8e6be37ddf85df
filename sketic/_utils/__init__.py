"""What every stage needs: arrays, checks, limits, memory and parallel tasks."""
