"""murena's speed on generated data, beside its peers and at several sizes."""
