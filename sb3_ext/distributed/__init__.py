"""The plumbing of Ray and of torch.distributed. It knows no algorithm and no game."""
