"""From what users hold to checked columns, ranks, gaps, levels and blocks."""
