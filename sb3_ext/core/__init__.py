"""What games and learning both speak: spaces, masks, packing, the distribution, schedules and preprocessing."""
