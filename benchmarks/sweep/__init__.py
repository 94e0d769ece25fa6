"""Every public call, at three sizes, beside its fastest peer."""
