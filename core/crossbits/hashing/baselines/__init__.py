"""The methods that the two papers compare against, CCA with a rotation, and random codes as the floor."""
