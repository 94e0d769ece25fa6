"""Reading the table that chapter 17's reader brings. `reading.read_table` is the way in."""
