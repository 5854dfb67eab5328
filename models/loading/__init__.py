"""What a checkpoint is and can do, learnt once."""
