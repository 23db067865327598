"""What happens to memory on its way to a consumer: the loan that orders its release, and copies."""
