"""The hook that `flakelab run` puts into pytest."""
