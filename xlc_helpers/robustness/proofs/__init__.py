"""What holds for every perturbation. It bounds robust accuracy from below."""
