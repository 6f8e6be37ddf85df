"""Screening, the strategies of selection, and the dependence matrix."""
