"""What a learner may know of the inputs: the abstract distribution, and its numerical path."""
