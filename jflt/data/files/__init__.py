"""Other people's datasets: finding, reading, checking and writing their files."""
