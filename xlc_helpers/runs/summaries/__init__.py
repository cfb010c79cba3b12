"""What the records of each kind of run add up to. A chapter, Findings and the README share it."""
