"""One variable alone: its sites, its scale and its balanced kernel."""
