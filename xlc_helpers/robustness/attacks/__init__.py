"""Searches for adversarial inputs. What they find bounds robust accuracy from above."""
