"""A package, so that its tests share one browser for as long as they run."""
